"""Facts about a host's pages. Each is a key in its shard's content table, so it costs a few bytes."""

from larbinpack.seen.table import SeenTable
from larbinpack.urls.key import hash128


class Memory:
    def __init__(self, table: SeenTable, host: str) -> None:
        self._table, self._host = table, host

    def add(self, *fact: object) -> bool:
        """Whether it is new."""
        return self._table.add(self._key(fact))

    def has(self, *fact: object) -> bool:
        return self._key(fact) in self._table

    def _key(self, fact: tuple[object, ...]) -> int:
        return hash128(" ".join(map(str, (self._host, *fact))).encode(errors="replace"))
