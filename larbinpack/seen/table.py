"""Larbin's test-and-set on a bit table, made safe: many probes, in stages that grow by half.

A table is stored as append-only logs. The stage that is filling is its journal of keys,
``<name>.keys.<n>``. A full stage never changes again, so its bits are written once, as
``<name>.bits.<n>``, a slice with each commit; the commit with the last slice drops the journal.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from rbloom import Bloom

KEY_BYTES = 16
SLICE_BYTES = 4 << 20
# Stage n errs at FIRST_ERROR * TIGHTENING**n when full, which sums to 1e-9 over any number of stages.
FIRST_ERROR, TIGHTENING = 1e-10, 0.9

Logs = Mapping[str, Iterable[bytes]]  # each can be read once
LogChange = tuple[str, bytes | None]  # append these bytes to the named log; None drops the log


class SeenTable(Protocol):
    def __contains__(self, key: int) -> bool: ...

    def __len__(self) -> int: ...

    def add(self, key: int) -> bool:
        """Set the key's bits, and say whether it was new."""

    def changes(self) -> list[LogChange]:
        """What to store since the last call."""

    @property
    def fill(self) -> float:
        """How full the table is, from 0 to 1."""

    @property
    def expected_wrong_drops(self) -> float:
        """How many new keys it can be expected to have taken for seen ones so far."""


def pack_keys(keys: list[int]) -> bytes:
    return b"".join([key.to_bytes(KEY_BYTES, signed=True) for key in keys])


def unpack_keys(journal: Iterable[bytes]) -> Iterator[int]:
    for part in journal:
        for at in range(0, len(part), KEY_BYTES):
            yield int.from_bytes(part[at : at + KEY_BYTES], signed=True)


class BitTable:
    def __init__(self, name: str, logs: Logs, first_capacity: int = 1_000_000) -> None:
        self._name, self._first_capacity = name, first_capacity
        self._stages: list[Bloom] = []
        self._capacities: list[int] = []
        self._room = 0
        self._new_keys: list[int] = []
        self._changes: list[LogChange] = []
        self._unsaved: list[Iterator[list[LogChange]]] = []
        self._load(logs)

    def __contains__(self, key: int) -> bool:
        for stage in self._stages:  # noqa: SIM110 (any() is measurably slower)
            if key in stage:
                return True
        return False

    def __len__(self) -> int:
        return sum(self._capacities) - self._room

    def add(self, key: int) -> bool:
        for stage in self._stages:
            if key in stage:
                return False
        if not self._room:
            self._journal()
            self._grow()
        self._stages[-1].add(key)
        self._new_keys.append(key)
        self._room -= 1
        if not self._room:
            self._unsaved.append(self._slices(len(self._stages) - 1))
        return True

    def changes(self) -> list[LogChange]:
        self._journal()
        changes, self._changes = self._changes, []
        while self._unsaved:
            if piece := next(self._unsaved[0], None):
                return changes + piece
            del self._unsaved[0]
        return changes

    @property
    def fill(self) -> float:
        return len(self) / (sum(self._capacities) or 1)

    @property
    def expected_wrong_drops(self) -> float:
        """An upper bound: each key is charged with the error of its own stage when full."""
        total = error = 0.0
        for number, capacity in enumerate(self._capacities):
            error += FIRST_ERROR * TIGHTENING**number
            total += error * capacity
        return total - error * self._room

    @property
    def size_in_bytes(self) -> int:
        return sum(stage.size_in_bits for stage in self._stages) // 8

    def _log(self, kind: str, number: int) -> str:
        return f"{self._name}.{kind}.{number}"

    def _grow(self, saved: bytes | None = None) -> None:
        self._room = max(self._first_capacity, sum(self._capacities) // 2)
        error = FIRST_ERROR * TIGHTENING ** len(self._stages)
        # Keys are hashes already, so int() serves as the hash function.
        self._stages.append(Bloom.load_bytes(saved, int) if saved else Bloom(self._room, error, int))
        self._capacities.append(self._room)

    def _journal(self) -> None:
        if self._new_keys:
            self._changes.append((self._log("keys", len(self._stages) - 1), pack_keys(self._new_keys)))
            self._new_keys = []

    def _slices(self, number: int) -> Iterator[list[LogChange]]:
        name, bits = self._log("bits", number), self._stages[number].save_bytes()
        for at in range(0, len(bits), SLICE_BYTES):
            piece: list[LogChange] = [(name, bits[at : at + SLICE_BYTES])]
            if at == 0:
                piece.insert(0, (name, None))  # an interrupted attempt may have left slices
            if at + SLICE_BYTES >= len(bits):
                piece.append((self._log("keys", number), None))
            yield piece

    def _load(self, logs: Logs) -> None:
        while True:
            number = len(self._stages)
            if journal := logs.get(self._log("keys", number)):
                self._grow()
                for part in journal:
                    self._stages[-1].update(unpack_keys([part]))
                    self._room -= len(part) // KEY_BYTES
                if not self._room:
                    self._unsaved.append(self._slices(number))
            elif slices := logs.get(self._log("bits", number)):
                self._grow(b"".join(slices))
                self._room = 0
            else:
                return
