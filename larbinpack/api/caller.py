"""The pipes to the caller, as the crawl's process has them. Threads serve them, as no loop can on Windows."""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from queue import SimpleQueue
from typing import IO, Any

from larbinpack.api.messages import LEAVE, NEXT, Ended, Logged, Order


class Caller(logging.Handler):
    def __init__(self, to: IO[bytes], orders: BufferedReader) -> None:
        self.order: Order = pickle.load(orders)
        super().__init__(min(self.order.log_level, logging.ERROR))
        self.last_error = ""
        self._orders, self._outbox = orders, SimpleQueue[Any]()
        self._is_over = threading.Event()  # all is written, or nobody is left to read it
        threading.Thread(target=self._write, args=[to], daemon=True).start()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self.last_error = record.getMessage()
        if record.levelno >= logging.WARNING or record.name == "larbinpack":
            self.send(Logged(record.levelno, self.format(record)))

    def end(self, ended: Ended) -> None:
        self.send(ended)
        self._is_over.wait()

    async def listen(self, acknowledged: Callable[[int], None]) -> None:
        """Report how many pages the caller is done with, and return once it has left or died."""
        loop, has_left = asyncio.get_running_loop(), asyncio.Event()

        def read() -> None:
            while data := self._orders.read1():
                with suppress(RuntimeError):  # the loop has ended
                    loop.call_soon_threadsafe(acknowledged, data.count(NEXT))
                if LEAVE in data:
                    break
            self._is_over.set()
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(has_left.set)

        threading.Thread(target=read, daemon=True).start()
        parent = os.getppid()
        while not has_left.is_set() and os.getppid() == parent:  # a fork of it may keep the pipe open
            with suppress(TimeoutError):
                await asyncio.wait_for(has_left.wait(), 1)
        self._is_over.set()

    def _write(self, to: IO[bytes]) -> None:
        messages: list[Any] = [None]
        try:
            while not isinstance(messages[-1], Ended):
                messages = [self._outbox.get()]
                while not (self._outbox.empty() or isinstance(messages[-1], Ended)):
                    messages.append(self._outbox.get())
                to.write(pickle.dumps(messages))
                to.flush()
        except OSError:
            pass  # the caller is gone, which the other pipe tells too
        except Exception as error:
            print(f"cannot hand over an item: {error!r}", file=sys.stderr, flush=True)
            os._exit(1)
        self._is_over.set()
