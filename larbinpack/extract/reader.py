"""A reader process: it makes the calls that come on standard input, each within limits.

A native parser cannot be interrupted, so the system enforces the limits, by ending the process.
"""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from enum import Enum
from typing import IO, Any, NamedTuple

from larbinpack.errors import FetchError
from larbinpack.extract.steps import Steps

READY = b"larbinpack reader ready\n"
_PR_SET_PDEATHSIG = 1
_IN_STEP = 16  # calls, each of which may hold a page's tree


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    seconds: float
    megabytes: int


class Ending(Enum):
    RETURNED = "returned"
    FAILED = "failed"  # with a FetchError
    OUT_OF_MEMORY = "out of memory"
    RAISED = "raised"


Answer = tuple[Ending, Any]


def send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the crawl decides when to stop
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # else NumPy takes a thread and its memory for each core
    gc.set_threshold(30_000)  # a page's objects die with it, and need no collector
    _die_with_parent()
    _widen_pipes()
    _prepare_limits()
    calls, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    answers.write(READY)
    answers.flush()
    with suppress(EOFError, BrokenPipeError):
        while True:
            send(answers, _answer_all(pickle.load(calls)))
            faulthandler.cancel_dump_traceback_later()  # that clock would run on while this is idle


def _answer_all(calls: list[Call]) -> list[Answer]:
    groups = (calls[at : at + _IN_STEP] for at in range(0, len(calls), _IN_STEP))
    return [answer for group in groups for answer in _answer_in_step(group)]


def _answer_in_step(calls: list[Call]) -> list[Answer]:
    """Take a step of each in turn. The limits are those of one call, and begin anew whenever one ends."""
    limits = max(call.seconds for call in calls), max(call.megabytes for call in calls) << 20
    under_way, answers = deque(enumerate(map(_answer, calls))), dict[int, Answer]()
    _limit(*limits)
    while under_way:
        n, steps = under_way.popleft()
        try:
            next(steps)
            under_way.append((n, steps))
        except StopIteration as end:
            answers[n] = end.value
            _limit(*limits)
    return [answers[n] for n in range(len(calls))]


def _answer(call: Call) -> Steps[Answer]:
    try:
        result = call.function(*call.args)
        return Ending.RETURNED, (yield from result) if isinstance(result, Generator) else result
    except FetchError as error:
        return Ending.FAILED, error
    except (MemoryError, RecursionError):
        return Ending.OUT_OF_MEMORY, None
    except Exception:
        return Ending.RAISED, traceback.format_exc()


def _prepare_limits() -> None:
    if sys.platform != "win32":
        import resource

        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _limit(seconds: float, memory: int) -> None:
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds * 10, exit=True)  # it has no timer for CPU time
    else:
        import resource

        signal.setitimer(signal.ITIMER_PROF, seconds)
        with suppress(ValueError, OSError):  # macOS has no such limit, and the user's may be lower
            resource.setrlimit(resource.RLIMIT_AS, (memory, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _widen_pipes() -> None:
    """Or the two processes would take turns for each 64 kB of a page."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the user may have no room left
            fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20)
            fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 18)


def _die_with_parent() -> None:
    """Elsewhere an idle reader ends with its input, and a busy one at its time limit."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
