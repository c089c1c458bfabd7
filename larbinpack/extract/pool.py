"""Read costly bodies in other processes, where they can be timed, capped and killed.

A thread waits on the pipes of each busy process, which works on every platform and event loop.
One process serves until a call has had to wait long for it. Calls that wait go together, since waking
a thread and a process costs as much as a twentieth of a page.
"""

import asyncio
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from larbinpack.errors import FetchError, JobError, PageTrouble, Reason
from larbinpack.extract.reader import READY, Answer, Call, Ending, send
from larbinpack.extract.steps import Steps, finish

# What one call may use, and how much more for each megabyte that it is given.
SECONDS, SECONDS_PER_MB = 10.0, 2.0
MEGABYTES, MEGABYTES_PER_MB = 512, 32
_PATIENCE = 0.5  # seconds that a call waits for the first process: most crawls never need a second
_BATCH_CALLS, _BATCH_BYTES, _BATCH_SECONDS = 32, 8 << 20, 0.5
_LARGEST_DEFAULT_SIZE = 8  # one crawl cannot feed more
_MOST_PROCESSES = 4 + _LARGEST_DEFAULT_SIZE  # for one call: all that are idle may be dead
# No page causes these. A reader's own limits end it in other ways.
_FROM_OUTSIDE = {
    getattr(signal, name, None) for name in ("SIGTERM", "SIGKILL", "SIGHUP", "SIGINT", "SIGQUIT")
}
# Unlike multiprocessing, this imports neither the user's __main__ nor Scrapy.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from larbinpack.extract.reader import main; main()"
# Or glibc would give each batch's memory back to the system, only to ask for it again.
_ALLOCATOR = {"MALLOC_TOP_PAD_": str(32 << 20), "MALLOC_MMAP_THRESHOLD_": str(16 << 20)}

T = TypeVar("T")


class ReaderError(Exception):
    """A call raised in a reader process. The message is its traceback."""


class _Loss(Enum):
    """Why a process gave no answers."""

    KILLED = auto()
    OUT_OF_TIME = auto()
    OUT_OF_MEMORY_OR_CRASHED = auto()


def _loss_of(exit_code: int) -> _Loss:
    if sys.platform != "win32" and exit_code == -signal.SIGPROF:
        return _Loss.OUT_OF_TIME
    return _Loss.KILLED if -exit_code in _FROM_OUTSIDE else _Loss.OUT_OF_MEMORY_OR_CRASHED


class _Waiting(NamedTuple):
    call: Call
    size: int
    answer: asyncio.Future[Answer]
    patience: asyncio.TimerHandle | None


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
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._servers: set[asyncio.Task[None]] = set()
        self._size, self._width = size, 1  # how many processes there may be at most, and for now
        self._batch_calls = 1  # slow calls, such as for PDFs, go alone
        self._is_closed = False

    async def run(self, function: Callable[..., Steps[T] | T], *args: Any) -> T:
        """Call a module's function in a reader. Raise FetchError if it passes a limit."""
        if self._threads is None:
            returned = function(*args)
            return finish(returned) if isinstance(returned, Generator) else returned
        size = sum(len(each) for each in args if isinstance(each, bytes))
        seconds = self._seconds + SECONDS_PER_MB * (size >> 20)
        call = Call(function, args, seconds, self._megabytes + MEGABYTES_PER_MB * (size >> 20))
        loop = asyncio.get_running_loop()
        patience = loop.call_later(_PATIENCE, self._widen) if self._width < self._size else None
        self._waiting.append(waiting := _Waiting(call, size, loop.create_future(), patience))
        self._start_servers()
        ending, value = await waiting.answer
        if ending is Ending.RETURNED:
            result: T = value
            return result
        raise value if ending is Ending.FAILED else ReaderError(value)

    def _widen(self) -> None:
        self._width = self._size
        self._start_servers()

    def _start_servers(self) -> None:
        for _ in range(min(self._width - len(self._servers), len(self._waiting))):
            self._servers.add(asyncio.create_task(self._serve()))

    async def _serve(self) -> None:
        batch, loop = list[_Waiting](), asyncio.get_running_loop()
        try:
            while (batch := self._take_batch()) and not self._is_closed:
                calls, began = [each.call for each in batch], loop.time()
                answers = await loop.run_in_executor(self._threads, self._answer, calls)
                seconds = max((loop.time() - began) / len(calls), _BATCH_SECONDS / _BATCH_CALLS)
                self._batch_calls = math.ceil(_BATCH_SECONDS / seconds)
                for each, answer in zip(batch, answers, strict=True):
                    if not each.answer.done():
                        each.answer.set_result(answer)
        finally:
            self._servers.discard(asyncio.current_task())
            for each in (*batch, *self._waiting):  # none is left, unless the pool or the loop is closing
                each.answer.cancel()

    def _take_batch(self) -> list[_Waiting]:
        """No more than one process's share of those that wait."""
        most, room = min(self._batch_calls, math.ceil(len(self._waiting) / self._width)), _BATCH_BYTES
        batch: list[_Waiting] = []
        while self._waiting and len(batch) < most and (self._waiting[0].size < room or not batch):
            first = self._waiting.popleft()
            if first.patience:
                first.patience.cancel()
            if not first.answer.cancelled():
                batch.append(first)
                room -= first.size
        return batch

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

    def _answer(self, calls: list[Call]) -> list[Answer]:
        """If a process gives out, each call is made again alone, to find the one that is to blame."""
        try:
            if len(calls) > 1 and isinstance(answers := self._ask(calls), list):
                return answers
            return [self._answer_alone(call) for call in calls]
        except CancelledError:
            raise
        except Exception as error:  # no process starts, say
            return [(Ending.FAILED, error)] * len(calls)

    def _answer_alone(self, call: Call) -> Answer:
        strikes = 0  # the first process may give out because of what it has read before
        for _ in range(_MOST_PROCESSES):
            if isinstance(outcome := self._ask([call]), list):
                return outcome[0]
            if outcome is _Loss.OUT_OF_TIME:
                return Ending.FAILED, FetchError(
                    Reason.TOO_COSTLY, f"reading it takes over {call.seconds:g} s"
                )
            strikes += outcome is _Loss.OUT_OF_MEMORY_OR_CRASHED
            if strikes == 2:
                why = f"reading it takes over {call.megabytes} MB, or crashes the parser"
                return Ending.FAILED, FetchError(Reason.TOO_COSTLY, why)
        why = "its reader process was killed again and again"
        return Ending.FAILED, PageTrouble(Reason.EARLY_STOP, why, is_left=True)

    def _ask(self, calls: list[Call]) -> list[Answer] | _Loss:
        if not (process := self._take_process()):
            return _Loss.KILLED
        assert process.stdin and process.stdout
        try:
            send(process.stdin, calls)
            answers: list[Answer] = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            code = self._end(process)
            if self._is_closed:
                raise CancelledError from None
            return _loss_of(code)
        if any(ending is Ending.OUT_OF_MEMORY for ending, _ in answers):
            self._end(process, is_alive=True)  # to give its memory back
            return _Loss.OUT_OF_MEMORY_OR_CRASHED
        self._idle.append(process)
        return answers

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
                    env=_ALLOCATOR | dict(os.environ),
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
            if _loss_of(code := self._end(process)) is _Loss.KILLED and not self._is_closed:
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
