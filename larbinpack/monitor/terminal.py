"""The live line at the foot of a terminal. Whatever else is written goes above it."""

from __future__ import annotations

import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import Any, TextIO, cast

from larbinpack.monitor import wording
from larbinpack.monitor.status import Status

ERASE = "\r\x1b[2K"
BAR_WIDTHS = (8, 30)
_STYLED = re.compile(r"(^[a-z]+)|([1-9][\d,]* errors?)|\d[\d,.]*")
_STYLES = ("1", "1;33", "31")  # a number is bold, the state is yellow, and errors are red
# All control characters but tabs, line ends and the log's own colours.
_CONTROL = re.compile(r"(?!\x1b\[(?:0|1|0?1;3\d|3\d)m)[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class LiveLine:
    def __init__(self) -> None:
        self._terminal = sys.stderr
        self._restore: ExitStack | None = None
        self._line = ""
        self._is_drawn = self._is_mid_line = False

    def show(self, status: Status) -> None:
        if self._restore is None:
            self._restore = self._intercept()
        with suppress(OSError):  # a terminal that has gone is no reason to stop
            self._erase()
            self._line = self._render(status) if self._is_foreground() else ""
            self._draw()

    def close(self) -> None:
        self._line = ""
        with suppress(OSError):
            self._erase()
        if self._restore:
            self._restore.close()

    def _intercept(self) -> ExitStack:
        def above(write: Callable[[TextIO, str], None], stream: TextIO) -> TextIO:
            return cast("TextIO", _Intercepted(stream, partial(write, stream)))

        restore = ExitStack()
        for handler in logging.root.handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is self._terminal:
                restore.callback(handler.setStream, handler.setStream(above(self._log, self._terminal)))
        restore.enter_context(redirect_stderr(above(self._print, self._terminal)))
        if getattr(sys.stdout, "isatty", bool)():
            restore.enter_context(redirect_stdout(above(self._print, sys.stdout)))
        return restore

    def _log(self, stream: TextIO, text: str) -> None:
        self._print(stream, _CONTROL.sub(lambda found: wording.printable(found[0]), text))
        self._draw()

    def _print(self, stream: TextIO, text: str) -> None:
        """The line stays away until the next second, so that a debugger's prompt is left in peace."""
        if text:
            self._erase()
            stream.write(text)
            stream.flush()
            self._is_mid_line = not text.endswith("\n")

    def _erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            print(ERASE, end="", file=self._terminal, flush=True)

    def _draw(self) -> None:
        if self._line and not self._is_mid_line:
            self._is_drawn = True
            print(self._line, end="", file=self._terminal, flush=True)

    def _is_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal.fileno()) == os.getpgrp()
        except OSError:  # it is not the terminal that controls this process
            return True

    def _render(self, status: Status) -> str:
        # The last column stays free, for the line must never wrap, and so do two for an echoed ^C.
        width = (os.get_terminal_size(self._terminal.fileno()).columns or 80) - 3
        line = "  ".join(wording.progress(status)).encode("ascii", "replace").decode()[:width]
        room = min(width - len(line) - 6, BAR_WIDTHS[1])
        line = _STYLED.sub(lambda found: _styled(found[0], _STYLES[found.lastindex or 0]), line)
        if (done := status["done"]) is not None and room >= BAR_WIDTHS[0]:
            is_unicode = (self._terminal.encoding or "").lower().startswith("utf")
            full, (thick, thin) = int(done * room), "━─" if is_unicode else "#-"
            line += f"  {_styled(thick * full, '32')}{_styled(thin * (room - full), '2')} {int(done * 100)}%"
        return line


def _styled(text: str, style: str) -> str:
    return text if os.environ.get("NO_COLOR") else f"\x1b[{style}m{text}\x1b[0m"


class _Intercepted:
    def __init__(self, stream: TextIO, write: Callable[[str], None]) -> None:
        self._stream, self._write = stream, write

    def write(self, text: str) -> int:
        self._write(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
