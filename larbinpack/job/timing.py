"""The time."""

import asyncio
from time import monotonic, time

_epoch = time() - monotonic()


def now() -> float:
    """The time of day, which can be stored, but counted on a clock that nobody can set."""
    return _epoch + monotonic()


def move_past(moment: float) -> None:
    """A job's times must not lie in the future because the machine's clock was put back."""
    global _epoch
    _epoch += max(0.0, moment - now())


class Freezes:
    """Notices that this process has stood still, as on a frozen machine. Timeouts then mean nothing."""

    BEAT, SHORTEST = 0.5, 3.0

    def __init__(self) -> None:
        self._beat_at, self._thawed_at = monotonic(), 0.0

    async def watch(self) -> None:
        self._beat_at = monotonic()
        while True:
            await asyncio.sleep(self.BEAT)
            self._look()

    def happened_since(self, moment: float) -> bool:
        self._look()
        return self._thawed_at > moment

    def _look(self) -> None:
        if monotonic() > self._beat_at + self.SHORTEST:
            self._thawed_at = now()
        self._beat_at = monotonic()
