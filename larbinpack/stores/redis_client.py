"""Talk to Redis through scrapy-redis's connection settings, and put its errors in the job's terms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from scrapy.settings import BaseSettings
from scrapy_redis import connection

from larbinpack.errors import JobError
from larbinpack.stores.base import Outage
from larbinpack.stores.wire import CHUNK, Command

TIMEOUT = 5  # a lease is over long before scrapy-redis's 30 s
OLDEST_VERSION = 7


class RedisClient:
    def __init__(self, settings: BaseSettings) -> None:
        self._redis = _connect(settings)
        address = {"host": "localhost", "port": 6379} | self._redis.connection_pool.connection_kwargs
        self.place = f"Redis at {address.get('path') or '{host}:{port}'.format_map(address)}"
        self._scripts = {
            script.name.removesuffix(".lua"): self._redis.register_script(script.read_text())
            for script in (files("larbinpack.stores") / "lua").iterdir()
        }

    def check_fitness(self) -> None:
        """Make sure that the server can be trusted with a crawl."""
        with self._explained():
            info: Any = self._redis.info()
        if int(str(info["redis_version"]).partition(".")[0]) < OLDEST_VERSION:
            raise JobError(f"{self.place} is version {info['redis_version']}, and {OLDEST_VERSION} is needed")
        # volatile-* would evict leases and address turns, and so end politeness.
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            raise JobError(
                f"{self.place} evicts keys (maxmemory-policy {info['maxmemory_policy']}),"
                " which would lose URLs: set it to noeviction"
            )

    def script(self, name: str, key: str, *args: Any) -> Command:
        return ("EVALSHA", self._scripts[name].sha, 1, key, *args)

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands in one round trip. Each is safe to send twice."""
        with self._explained():
            try:
                return self._pipeline(commands)
            except redis.exceptions.NoScriptError:
                for script in self._scripts.values():
                    self._redis.script_load(script.script)
                return self._pipeline(commands)

    def fields(self, key: str) -> Iterator[tuple[bytes, bytes]]:
        with self._explained():
            yield from self._redis.hscan_iter(key, count=CHUNK)

    def keys(self, pattern: str) -> list[bytes]:
        with self._explained():
            return list(self._redis.scan_iter(pattern, count=CHUNK))

    def close(self) -> None:
        self._redis.close()

    def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return list(pipeline.execute())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except redis.exceptions.OutOfMemoryError:
            raise JobError(f"{self.place} is out of memory: raise its maxmemory and start again") from None
        except (redis.exceptions.AuthenticationError, redis.exceptions.NoPermissionError):
            raise JobError(f"{self.place} refuses the user name or password") from None
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError) as error:
            raise Outage(f"cannot reach {self.place} ({str(error).rpartition('error: ')[2]})") from None
        except redis.RedisError as error:
            raise JobError(f"{self.place} answered: {str(error).rpartition('caused error: ')[2]}") from None


def _connect(settings: BaseSettings) -> redis.Redis:
    ours = BaseSettings({name: settings[name] for name in connection.SETTINGS_PARAMS_MAP})
    ours["REDIS_DECODE_RESPONSES"] = False
    timeouts = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    fixed = {"decode_responses": False, "retry": Retry(NoBackoff(), 1)}
    ours["REDIS_PARAMS"] = timeouts | settings.getdict("REDIS_PARAMS") | fixed
    try:
        client: redis.Redis = connection.get_redis_from_settings(ours)
    except (TypeError, ValueError):
        raise JobError(
            "REDIS_URL or REDIS_PARAMS is wrong: expected a URL like redis://host:6379/0"
        ) from None
    return client
