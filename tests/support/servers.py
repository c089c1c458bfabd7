"""Real servers for the tests."""

import os
import shutil
import signal
import subprocess
from contextlib import AbstractContextManager, ExitStack, contextmanager

import pytest
import redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from tests.support.project import wait_until
from tests.support.web import free_port


def require(found, what):
    """Skip a test that needs what this machine lacks. In CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


class RedisServer:
    def __init__(self, folder):
        self._program = require(shutil.which("redis-server"), "redis-server")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0), protocol=2)
        self.settings = {"LARBIN_FRONTIER": "redis", "REDIS_URL": self.url}

    def start(self, *options):
        self._launch("--save", "", "--repl-diskless-sync-delay", 0, *options)

    def _launch(self, *options):
        command = [self._program, *map(str, options), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def ask(self, *words):
        return self.client.execute_command(*words)

    @property
    def is_primary(self):
        try:
            return self._process.poll() is None and self.client.info("replication")["role"] == "master"
        except redis.ConnectionError:  # Sentinel cuts off a server's clients when it changes its role
            return False

    @property
    def is_in_step(self):
        return self.client.info("replication").get("master_link_status") == "up"

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.wait()


class Sentinel(RedisServer):
    def start(self, *lines):
        (self.folder / "sentinel.conf").write_text("".join(f"{line}\n" for line in lines))
        self._launch(self.folder / "sentinel.conf", "--sentinel")


class Started(AbstractContextManager):
    """Starts on entering, and leaves nothing behind if that fails."""

    def start(self): ...

    def __enter__(self):
        with ExitStack() as on_error:
            on_error.push(self)
            self.start()
            on_error.pop_all()
        return self


class Servers(Started):
    """Several Redis processes, all of which end with the ``with`` block."""

    def __init__(self, folder):
        self._folder, self.all = folder, []

    def add(self, *options, kind=RedisServer):
        server = kind(self._folder / f"redis-{len(self.all)}")
        server.start(*options)
        self.all.append(server)
        return server

    def __exit__(self, *error):
        for server in self.all:
            server.kill()


class RedisCluster(Servers):
    SLOTS = 16384

    def __init__(self, folder, replicas=True, node_timeout=2000, options=tuple):
        """``options`` is called for more of each node's options."""
        super().__init__(folder)
        self._has_replicas, self._node_timeout, self._options = replicas, node_timeout, options

    def start(self):
        self.primaries = [self._add_node() for _ in range(3)]
        for number, node in enumerate(self.primaries):
            first, beyond = (self.SLOTS * n // 3 for n in (number, number + 1))
            node.ask("CLUSTER", "ADDSLOTSRANGE", first, beyond - 1)
            node.ask("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        self.replicas = {node: self._add_node() for node in self.primaries if self._has_replicas}
        for number, node in enumerate(self.all):
            for other in self.all[:number]:
                node.ask("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)
        wait_until(lambda: all(len(self.slots(node)) == 3 for node in self.all))
        for primary, replica in self.replicas.items():
            replica.ask("CLUSTER", "REPLICATE", primary.id)
        wait_until(self._is_whole)
        self.settings = self.all[0].settings | {"REDIS_CLUSTER": True}

    def _add_node(self):
        options = ["--cluster-enabled", "yes", "--cluster-port", bus_port := free_port()]
        options += ["--cluster-node-timeout", self._node_timeout, "--repl-ping-replica-period", 1]
        node = self.add(*options, *self._options())
        node.options, node.bus_port, node.id = options, bus_port, node.ask("CLUSTER", "MYID")
        return node

    def _is_whole(self):
        size = 4 if self._has_replicas else 3
        return all(
            b"cluster_state:ok" in node.ask("CLUSTER", "INFO") and {*map(len, self.slots(node))} == {size}
            for node in self.all
        )

    @staticmethod
    def slots(node):
        return node.ask("CLUSTER", "SLOTS")

    def holder(self, key, asked=None):
        slot, asked = key_slot(key.encode()), asked or next(node for node in self.all if node.is_primary)
        (port,) = (primary[1] for first, last, primary, *_ in self.slots(asked) if first <= slot <= last)
        return next(node for node in self.all if node.port == port)

    @contextmanager
    def moving(self, key):
        """Move a key's slot to another primary. Within the block, half of its keys have gone over."""
        slot, source = key_slot(key.encode()), self.holder(key)
        target, third = (node for node in self.all if node.is_primary and node is not source)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)

        def migrate(step):
            if keys := source.ask("CLUSTER", "GETKEYSINSLOT", slot, 100_000)[::step]:
                source.ask("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)

        migrate(step=2)
        yield
        migrate(step=1)
        for node in (target, source, third):
            node.ask("CLUSTER", "SETSLOT", slot, "NODE", target.id)

        def all_agree():
            """A client may ask a replica, which hears only gossip and believes the highest epoch."""
            target.ask("CLUSTER", "BUMPEPOCH")
            return all(self.holder(key, node) is target for node in self.all)

        wait_until(all_agree)


class WatchedRedis(Servers):
    """A primary, its replica and three Sentinels."""

    def start(self):
        self.primary = self.add()
        self.replica = self.add("--replicaof", "127.0.0.1", self.primary.port)
        wait_until(lambda: self.replica.is_in_step)
        lines = [f"sentinel monitor crawl 127.0.0.1 {self.primary.port} 2"]
        lines += ["sentinel down-after-milliseconds crawl 2000", "sentinel failover-timeout crawl 5000"]
        self.sentinels = [self.add(*lines, kind=Sentinel) for _ in range(3)]
        wait_until(lambda: all(map(self._knows_all, self.sentinels)))
        addresses = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.settings = {"LARBIN_FRONTIER": "redis", "REDIS_SENTINELS": addresses}
        self.settings["REDIS_SENTINEL_MASTER"] = "crawl"

    @staticmethod
    def _knows_all(sentinel):
        links = [replica["master-link-status"] for replica in sentinel.client.sentinel_slaves("crawl")]
        return links == ["ok"] and len(sentinel.client.sentinel_sentinels("crawl")) == 2
