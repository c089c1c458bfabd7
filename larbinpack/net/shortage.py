"""Tell this machine's lack of sockets or memory from a host's failure."""

import errno
import os
import socket

from larbinpack.errors import JobError

_SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}


class Shortage(JobError):
    """No socket can be had."""


def check_for_shortage(error: OSError | None = None) -> None:
    """Call it after a failure. Libraries hide the cause of some, so it also tries to get a socket."""
    code = error and error.errno
    if code not in _SHORTAGES:
        try:
            socket.socket().close()
        except OSError as own:
            code = own.errno
    if isinstance(code, int) and code in _SHORTAGES:
        advice = "lower CONCURRENT_REQUESTS, or raise the limit (ulimit -n)"
        raise Shortage(f"cannot open a connection: {os.strerror(code)}; {advice}")
