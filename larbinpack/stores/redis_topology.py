"""Which server holds a key: a lone Redis, the primary that Sentinels name, or a node of a Cluster."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry
from scrapy.settings import BaseSettings
from scrapy_redis import connection

from larbinpack.errors import JobError

TIMEOUT = 5  # a lease is over long before scrapy-redis's 30 s
PORT, SENTINEL_PORT = 6379, 26379
# A command that was resent unnoticed might land on a server that lacks the ones before it.
NO_RETRY = Retry(NoBackoff(), 0)


class Primary(NamedTuple):
    server: redis.Redis
    replicas: int  # that could take its place


class Topology:
    """One address. Whatever stands behind it keeps one order of writes, so a failover loses only the last."""

    is_cluster = False
    lock: AbstractContextManager[Any] = nullcontext()  # held while its servers are used

    def __init__(self, params: dict[str, Any]) -> None:
        self._primary = Primary(connection.get_redis_from_settings(BaseSettings({"REDIS_PARAMS": params})), 0)
        self.place = f"Redis at {_address(params)}"

    def refresh(self) -> None:
        """Find out which servers there are. This comes before any other call."""

    def primary(self, key: str) -> Primary:
        return self._primary

    def servers(self) -> list[redis.Redis]:
        """All the primaries."""
        return [self._primary.server]

    def hang_up(self) -> None:
        """Connect anew next time, since an address may have passed to another server."""
        for server in self.servers():
            server.connection_pool.disconnect(inuse_connections=False)


class Sentinels(Topology):
    def __init__(self, params: dict[str, Any], settings: BaseSettings) -> None:
        addresses = _addresses(settings, "REDIS_SENTINELS", SENTINEL_PORT)
        self._name = settings["REDIS_SENTINEL_MASTER"]
        if not (addresses and self._name):
            raise JobError("REDIS_SENTINELS and REDIS_SENTINEL_MASTER must be set together")
        params = params | (parse_url(params["url"]) if "url" in params else {})
        if params.pop("connection_class", None) is redis.SSLConnection:
            params["ssl"] = True
        for name in ("url", "host", "port", "redis_cls"):
            params.pop(name, None)
        shared = {name: value for name, value in params.items() if name.startswith(("socket_", "ssl"))}
        self._sentinel = redis.Sentinel(
            addresses,
            sentinel_kwargs=shared | {"retry": NO_RETRY} | settings.getdict("REDIS_SENTINEL_PARAMS"),
        )
        self._primary = Primary(self._sentinel.master_for(self._name, **params), 0)
        self.place = f"Redis {self._name!r} of the Sentinel at {'{}:{}'.format(*addresses[0])}"

    def refresh(self) -> None:
        server: Any = self._primary.server
        server.connection_pool.get_master_address()  # hangs up on a former primary
        # That has put a Sentinel that answers first.
        replicas = self._sentinel.sentinels[0].sentinel_slaves(self._name)
        self._primary = Primary(server, sum(map(_could_take_over, replicas)))


def _could_take_over(replica: dict[str, Any]) -> bool:
    # One that is being promoted confirms nothing, which keeps us from trusting the primary that it replaces.
    follows = replica.get("master-link-status") == "ok" or "promoted" in replica["flags"]
    return follows and not replica["is_sdown"]


class Cluster(Topology):
    is_cluster = True

    def __init__(self, params: dict[str, Any], settings: BaseSettings) -> None:
        self.lock = threading.Lock()  # a refresh closes connections, even those in use
        self._startup = _addresses(settings, "REDIS_STARTUP_NODES", PORT)
        host, port = self._startup[0] if self._startup else ("localhost", PORT)
        self._params: dict[str, Any] = {"host": host, "port": port, **params, "redis_cls": redis.RedisCluster}
        if int(self._params.pop("db", 0) or parse_url(params.get("url", "redis://")).get("db", 0)):
            raise JobError("a Redis Cluster has only database 0")
        self._cluster: Any = None
        self.place = f"the Redis Cluster at {_address(self._params)}"

    def refresh(self) -> None:
        if self._cluster:
            self._cluster.nodes_manager.initialize()
        else:
            nodes = {"startup_nodes": [ClusterNode(*address) for address in self._startup]}
            self._cluster = connection.get_redis(**nodes | self._params)

    def primary(self, key: str) -> Primary:
        # The cluster lists no replica that it holds to have failed.
        primary, *replicas = self._cluster.nodes_manager.slots_cache[self._cluster.keyslot(key)]
        return Primary(self._cluster.get_redis_connection(primary), len(replicas))

    def servers(self) -> list[redis.Redis]:
        nodes = self._cluster.get_primaries() if self._cluster else []
        return [self._cluster.get_redis_connection(node) for node in nodes]


def topology_of(settings: BaseSettings) -> Topology:
    """Nothing is connected yet."""
    try:
        params = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
        params |= settings.getdict("REDIS_PARAMS")
        params |= {
            to: settings[name] for name, to in connection.SETTINGS_PARAMS_MAP.items() if settings[name]
        }
        fixed = {"decode_responses": False, "retry": NO_RETRY, "retry_on_timeout": False}
        has_sentinels = settings["REDIS_SENTINELS"] or settings["REDIS_SENTINEL_MASTER"]
        if settings.getbool("REDIS_CLUSTER") or settings["REDIS_STARTUP_NODES"]:
            if has_sentinels:
                raise JobError("Redis is either a Cluster or behind Sentinels, and the settings name both")
            return Cluster(params | fixed, settings)
        return Sentinels(params | fixed, settings) if has_sentinels else Topology(params | fixed)
    except (TypeError, ValueError):  # the message may quote the password
        raise wrong_settings() from None


def wrong_settings() -> JobError:
    return JobError("REDIS_URL or REDIS_PARAMS is wrong: expected a URL like redis://host:6379/0")


def _address(params: dict[str, Any]) -> str:
    parts = {"host": "localhost", "port": PORT} | params | parse_url(params.get("url", "redis://"))
    return str(parts.get("path") or parts.get("unix_socket_path") or "{host}:{port}".format_map(parts))


def _addresses(settings: BaseSettings, name: str, default_port: int) -> list[tuple[str, int]]:
    def parse(address: str | tuple[str, int]) -> tuple[str, int]:
        if not isinstance(address, str):
            host, port = address
            return host, int(port)
        parts = urlsplit(f"//{address.strip()}")
        if not parts.hostname or parts.path or parts.username is not None:
            raise ValueError
        return parts.hostname, parts.port or default_port

    try:
        return [parse(address) for address in settings.getlist(name)]
    except (TypeError, ValueError):
        raise JobError(f"{name} is wrong: expected host:port,host:port") from None
