"""The caller's end of a crawl: start its process, hear it, and see it to its end."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Any, cast

from larbinpack.api.messages import LEAVE, NEXT, Order
from larbinpack.errors import JobError

PATIENCE = 30.0  # for a crawl to close its job
LAST_WORDS = 2000


class Child:
    def __init__(self, order: Order) -> None:
        self._order = pickle.dumps(order)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "larbinpack.api.serving"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the caller, who may catch it and go on
        )
        self._to, self._from = cast(
            "tuple[IO[bytes], IO[bytes]]", (self._process.stdin, self._process.stdout)
        )

    def receive(self) -> list[Any]:
        """Wait for the next messages."""
        if order := self._order:  # a long list of seeds fills the pipe, so this too may wait
            self._order = b""
            self._send(order)
        try:
            return list(pickle.load(self._from))
        except (EOFError, pickle.UnpicklingError):
            code = self._process.wait()
            self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - LAST_WORDS))
            said = self._stderr.read().decode(errors="replace").strip()
            raise JobError(f"the crawl's process ended with code {code}\n{said}".strip()) from None

    def acknowledge(self) -> None:
        self._send(NEXT)

    def leave(self) -> None:
        """Have the crawl stop. Closing the pipe would not do: a fork of this process may hold it open."""
        self._send(LEAVE)

    def _send(self, data: bytes) -> None:
        with suppress(OSError):  # receive() tells that the process is gone
            self._to.write(data)
            self._to.flush()

    def wait(self) -> None:
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(PATIENCE)
        finally:
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        for file in (self._to, self._from, self._stderr):
            with suppress(OSError):
                file.close()
