"""Read costly bodies in other processes, where they can be timed, capped and killed.

A thread waits on the pipes of each busy process, which works on every platform and event loop.
One process serves until a call has had to wait for it. From then on, a call that finds none idle starts one.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from larbinpack.errors import FetchError, JobError, PageTrouble, Reason
from larbinpack.extract.reader import READY, Ending, send

# What one call may use, and how much more for each megabyte that it is given.
SECONDS, SECONDS_PER_MB = 10.0, 2.0
MEGABYTES, MEGABYTES_PER_MB = 512, 32
_PATIENCE = 1.0  # seconds that a call waits for the first process: most crawls never need a second
_BACKLOG, _BEAT = 8, 0.1  # behind so many calls, answers are handed on only every so many seconds
_LARGEST_DEFAULT_SIZE = 8  # one crawl cannot feed more
_MOST_PROCESSES = 4 + _LARGEST_DEFAULT_SIZE  # for one call: all that are idle may be dead
# No page causes these. A reader's own limits end it in other ways.
_FROM_OUTSIDE = {
    getattr(signal, name, None) for name in ("SIGTERM", "SIGKILL", "SIGHUP", "SIGINT", "SIGQUIT")
}
# Unlike multiprocessing, this imports neither the user's __main__ nor Scrapy.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from larbinpack.extract.reader import main; main()"

T = TypeVar("T")


class ReaderError(Exception):
    """A call raised in a reader process. The message is its traceback."""


def default_size() -> int:
    """One for each core, and at least two, so that one costly page holds up no other."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(max(cores or 1, 2), _LARGEST_DEFAULT_SIZE)


class Readers:
    """Up to ``size`` processes. With 0, everything is read in this one, without limits."""

    def __init__(
        self, size: int | None = None, *, seconds: float = SECONDS, megabytes: int = MEGABYTES
    ) -> None:
        size = default_size() if size is None else size
        self._seconds, self._megabytes = seconds, megabytes
        self._threads = ThreadPoolExecutor(size, "larbin-reader") if size else None
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._one_at_a_time: asyncio.Lock | None = asyncio.Lock()
        self._lock = threading.Lock()
        self._calls = 0  # waiting or under way
        self._is_closed = False

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call a module's function in a reader. Raise FetchError if it passes a limit."""
        if self._threads is None:
            return function(*args)
        self._calls += 1
        try:
            result: T = await self._in_turn(self._threads, function, args)
        finally:
            self._calls -= 1
        if self._calls >= _BACKLOG:
            # Pages that go on together find their code in the processor's cache, which saves a fifth.
            await asyncio.sleep(_BEAT - asyncio.get_running_loop().time() % _BEAT)
        return result

    async def _in_turn(
        self, threads: ThreadPoolExecutor, function: Callable[..., Any], args: tuple[Any, ...]
    ) -> Any:
        async with AsyncExitStack() as turn:
            if self._one_at_a_time:
                try:
                    async with asyncio.timeout(_PATIENCE):
                        await turn.enter_async_context(self._one_at_a_time)
                except TimeoutError:
                    self._one_at_a_time = None
            if self._is_closed:
                raise asyncio.CancelledError
            return await asyncio.wrap_future(threads.submit(self._call, function, args))

    def close(self) -> None:
        """End the processes at once. Calls under way are cancelled."""
        with self._lock:
            self._is_closed = True
            for process in self._processes:
                process.kill()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        for process in list(self._processes):
            self._end(process)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        given = sum(len(each) for each in args if isinstance(each, bytes)) >> 20
        seconds = self._seconds + SECONDS_PER_MB * given
        megabytes = self._megabytes + MEGABYTES_PER_MB * given
        strikes = 0  # the first process may give out because of what it has read before
        for _ in range(_MOST_PROCESSES):
            if strikes == 2:
                raise FetchError(
                    Reason.TOO_COSTLY, f"reading it takes over {megabytes} MB, or crashes the parser"
                )
            if not (process := self._take_process()):
                continue
            assert process.stdin and process.stdout
            try:
                send(process.stdin, (function, args, seconds, megabytes << 20))
                ending, value = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                code = self._end(process)
                if sys.platform != "win32" and code == -signal.SIGPROF:
                    raise FetchError(Reason.TOO_COSTLY, f"reading it takes over {seconds:g} s") from None
                strikes += -code not in _FROM_OUTSIDE
                continue
            if ending is Ending.OUT_OF_MEMORY:
                self._end(process, is_alive=True)  # to give its memory back
                strikes += 1
                continue
            self._idle.append(process)
            if ending is Ending.RETURNED:
                return value
            raise value if ending is Ending.FAILED else ReaderError(value)
        if self._is_closed:
            raise CancelledError
        raise PageTrouble(Reason.EARLY_STOP, "its reader process was killed again and again", is_left=True)

    def _take_process(self) -> subprocess.Popen[bytes] | None:
        """None if a new one is killed as it starts."""
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if self._idle:
                return self._idle.pop()
            try:
                process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                    bufsize=1 << 16,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # out of reach of Ctrl-C, even while it starts
                )
            except OSError as error:
                raise JobError(f"cannot start a reader process: {error}") from None
            self._processes.add(process)
        assert process.stdout
        if not any(line.endswith(READY) for line in process.stdout):
            if -(code := self._end(process)) in _FROM_OUTSIDE and not self._is_closed:
                return None
            raise (
                CancelledError
                if self._is_closed
                else JobError(f"a reader process ended at its start ({code})")
            )
        return process

    def _end(self, process: subprocess.Popen[bytes], *, is_alive: bool = False) -> int:
        with self._lock:
            self._processes.remove(process)
        with suppress(subprocess.TimeoutExpired):  # one that is dying has its own cause to tell
            process.wait(0 if is_alive else 1)
        with suppress(OSError), process:  # leaving closes its pipes and waits for it
            process.kill()
        return process.wait()
