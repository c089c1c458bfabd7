"""Send commands to the servers that hold their keys, and put Redis's errors in the job's terms.

A script declares only its tag's prefix, a key that never exists. While a Cluster moves that slot, the
old node therefore answers ASK, and the script is not run. We never follow an ASK, since the new node has
only some of the keys: the move is an outage.

Every write is followed by a *mark*, a count that this client keeps on the same server, and by WAIT. A
mark that has fallen back shows that the server has lost writes which it had confirmed.
"""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha1
from importlib.resources import files
from typing import Any

import redis
from redis import exceptions
from scrapy.settings import BaseSettings

from larbinpack.errors import JobError
from larbinpack.stores.base import Outage
from larbinpack.stores.redis_topology import Primary, topology_of, wrong_settings
from larbinpack.stores.wire import CHUNK, Command

logger = logging.getLogger("larbinpack")

OLDEST_VERSION = 7
REFRESH = 10.0  # seconds between looks for new primaries and replicas
REPLICA_TIMEOUT_MS = 2000
PASSING = (
    exceptions.ConnectionError,  # LOADING too
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterDownError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)
# Passing errors that redis-py has no class for.
PASSING_CODES = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ", "WAIT cannot be used with replica")

SOURCES = {
    file.name.removesuffix(".lua"): file.read_bytes()
    for file in (files("larbinpack.stores") / "lua").iterdir()
}
DIGESTS = {name: sha1(source, usedforsecurity=False).hexdigest() for name, source in SOURCES.items()}


def script(name: str, key: str, *args: Any) -> Command:
    return ("EVALSHA", DIGESTS[name], 1, key, *args)


class RedisClient:
    def __init__(self, settings: BaseSettings, home: str) -> None:
        """``home`` is a prefix under which marks may be kept."""
        self._topology, self._home = topology_of(settings), home
        self.place, self.is_cluster = self._topology.place, self._topology.is_cluster
        self.has_lost_writes = False  # never on a Cluster, where that is an error
        self._name = secrets.token_hex(8)
        self._marks: dict[str, int] = {}  # by prefix
        self._in_doubt: set[str] = set()  # prefixes that have taken no write since an outage
        self._refresh_at = 0.0
        self._may_ask_for_info = True

    def check_fitness(self) -> None:
        """Make sure that the servers can be trusted with a crawl."""
        with self._explained():
            for server in self._topology.servers():
                version: Any = server.eval("return redis.REDIS_VERSION or '0'", 0)
                if int(version.partition(b".")[0]) < OLDEST_VERSION:
                    raise JobError(f"{self.place} is older than version {OLDEST_VERSION}, which is needed")
                if self._may_ask_for_info:
                    self._check_eviction(server)
        self.check_marks()

    def _check_eviction(self, server: redis.Redis) -> None:
        try:
            info: Any = server.info("memory")
        except exceptions.NoPermissionError:
            self._may_ask_for_info = False
            logger.warning("%s denies INFO, so see to it yourself that it evicts no keys.", self.place)
            return
        # volatile-* would evict address turns, and so end politeness.
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            raise JobError(
                f"{self.place} evicts keys (maxmemory-policy {info['maxmemory_policy']}),"
                " which would lose URLs: set it to noeviction"
            )

    def check_marks(self) -> None:
        """Notice lost writes even on servers that we have stopped writing to."""
        self.write([("EXISTS", prefix) for prefix in list(self._marks)])

    def forget_lost_writes(self) -> None:
        self._marks, self.has_lost_writes = {}, False

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands, in one round trip to each server. Each is safe to send twice."""
        return self._send(commands, confirm=False)

    def write(self, commands: Sequence[Command]) -> list[Any]:
        """Like ``run``, but return only once the replicas that we know of have them too."""
        return self._send(commands, confirm=True)

    def fields(self, key: str) -> Iterator[tuple[bytes, bytes]]:
        cursor = None
        while cursor != 0:
            ((cursor, fields),) = self.run([("HSCAN", key, cursor or 0, "COUNT", CHUNK)])
            yield from fields.items()

    def keys(self, pattern: str) -> list[str]:
        with self._explained():
            servers = self._topology.servers()
            return [key.decode() for server in servers for key in server.scan_iter(pattern, count=CHUNK)]

    def close(self) -> None:
        self._topology.hang_up()

    def _send(self, commands: Sequence[Command], *, confirm: bool) -> list[Any]:
        if not (commands or self._in_doubt):
            return []
        with self._explained():
            try:
                return self._end_outage_and_send(commands, confirm)
            except exceptions.MovedError:
                self._topology.refresh()
                return self._end_outage_and_send(commands, confirm)

    def _end_outage_and_send(self, commands: Sequence[Command], confirm: bool) -> list[Any]:
        # A server that answers reads may still refuse writes, and one node says nothing of another.
        for prefix in list(self._in_doubt):
            self._exchange(self._topology.primary(prefix), [script("probe", prefix)], confirm=True)
            self._in_doubt.discard(prefix)
        positions: dict[Primary, list[int]] = {}
        for position, command in enumerate(commands):
            positions.setdefault(self._topology.primary(_key_of(command)), []).append(position)
        replies: dict[int, Any] = {}
        for primary, some in positions.items():
            replies.update(
                zip(some, self._exchange(primary, [commands[n] for n in some], confirm), strict=True)
            )
        return [replies[position] for position in range(len(commands))]

    def _exchange(self, primary: Primary, commands: list[Command], confirm: bool) -> list[Any]:
        # WAIT speaks only for its own connection, so redis-py's cluster pipeline will not do.
        mark = self._mark_on(primary, commands[0]) if confirm else None
        sent = [*commands, script("mark", mark, self._name, self._marks.get(mark, 0))] if mark else commands
        if confirm and primary.replicas:
            sent = [*sent, ("WAIT", primary.replicas, REPLICA_TIMEOUT_MS)]
        failed = commands[0]
        try:
            replies = _pipeline(primary.server, sent)
            for command, reply in zip(sent, replies, strict=True):
                if isinstance(reply, Exception):
                    failed = commands[0] if command[0] == "WAIT" else command
                    raise reply
            if confirm and primary.replicas and replies[-1] < primary.replicas:
                raise exceptions.TimeoutError("a replica does not confirm writes")
        except exceptions.RedisError as error:
            if _passes(error):
                self._in_doubt.add(_prefix_of(failed) or self._home)
            raise
        if mark:
            self._note_mark(mark, replies[len(commands)])
        return replies[: len(commands)]

    def _mark_on(self, primary: Primary, command: Command) -> str | None:
        if not self.is_cluster:
            return self._home
        candidates = [prefix for prefix in self._marks if self._topology.primary(prefix) == primary]
        own = _prefix_of(command)
        return own if own in candidates or not candidates else candidates[0]

    def _note_mark(self, prefix: str, count: int) -> None:
        if count:
            self._marks[prefix] = max(count, self._marks.get(prefix, 0))
        elif self.is_cluster:
            raise JobError(
                f"a node of {self.place} has lost writes that the other nodes rely on, so the job may lack"
                " URLs: clear it to start afresh, or go on without them. Give each primary a replica"
            )
        else:
            self.has_lost_writes = True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with self._topology.lock:
            try:
                if time.monotonic() >= self._refresh_at:
                    self._refresh()
                yield
            except (exceptions.RedisError, exceptions.RedisClusterException) as error:
                self._refresh_at = 0.0
                self._topology.hang_up()
                if _passes(error) and not self._in_doubt:
                    self._in_doubt.add(self._home)
                raise self._explain(error) from None

    def _refresh(self) -> None:
        try:
            self._topology.refresh()
        except (TypeError, ValueError):
            raise wrong_settings() from None
        self._refresh_at = time.monotonic() + REFRESH

    def _explain(self, error: BaseException) -> Outage | JobError:
        if isinstance(error, exceptions.RedisClusterException) and error.__cause__:
            error = error.__cause__
        if isinstance(error, exceptions.OutOfMemoryError):
            return JobError(f"{self.place} is out of memory: raise its maxmemory and start again")
        if isinstance(error, exceptions.AuthenticationError):
            return JobError(f"{self.place} refuses the user name or password")
        if isinstance(error, exceptions.NoPermissionError):
            return JobError(f"{self.place} denies this user something that a crawl needs: {error}")
        if isinstance(error, exceptions.AskError):
            if self.is_cluster:
                return Outage(f"{self.place} is moving slot {error.slot_id}")
            return JobError(f"{self.place} is a node of a Cluster: set REDIS_CLUSTER = True")
        cause = str(error).rpartition("error: ")[2].partition(" script: ")[0].rstrip(".")
        if isinstance(error, exceptions.ResponseError):
            return (Outage if _passes(error) else JobError)(f"{self.place} answered: {cause}")
        return (Outage if _passes(error) else JobError)(f"cannot reach {self.place} ({cause})")


def _pipeline(server: redis.Redis, commands: list[Command]) -> list[Any]:
    def attempt() -> list[Any]:
        pipeline = server.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return list(pipeline.execute(raise_on_error=False))

    replies = attempt()
    if any(isinstance(reply, exceptions.NoScriptError) for reply in replies):
        for source in SOURCES.values():
            server.script_load(source.decode())
        return attempt()
    return replies


def _passes(error: BaseException) -> bool:
    return isinstance(error, (*PASSING, exceptions.AskError)) or str(error).startswith(PASSING_CODES)


def _key_of(command: Command) -> str:
    return str(command[3 if command[0] == "EVALSHA" else 1])


def _prefix_of(command: Command) -> str | None:
    """None for the key of input, which is the user's."""
    tag, end, _ = _key_of(command).partition("}:")
    return tag + end if end and tag.startswith("larbin:{") else None
