"""The keys from which a Redis job takes URLs."""

from typing import NamedTuple

from scrapy.settings import BaseSettings
from scrapy_redis import defaults

from larbinpack.stores.wire import Command


class Input(NamedTuple):
    key: str
    kind: str = "LIST"

    def reading(self, limit: int) -> Command:
        if self.kind == "SET":
            return ("SRANDMEMBER", self.key, limit)
        return ("LRANGE" if self.kind == "LIST" else "ZREVRANGE", self.key, 0, limit - 1)

    def removing(self, line: bytes) -> Command:
        if self.kind == "LIST":
            return ("LREM", self.key, 1, line)
        return ("SREM" if self.kind == "SET" else "ZREM", self.key, line)


def start_urls_of(settings: BaseSettings, spider: str) -> Input:
    """The key of scrapy-redis, which all jobs of a spider share."""
    key = settings.get("REDIS_START_URLS_KEY", defaults.START_URLS_KEY) % {"name": spider}
    kinds = (kind for kind in ("SET", "ZSET") if settings.getbool(f"REDIS_START_URLS_AS_{kind}"))
    return Input(key, next(kinds, "LIST"))
