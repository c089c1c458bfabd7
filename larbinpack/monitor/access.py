"""Who may talk to the status server.

Without a token it serves loopback only. Any web page can make the operator's browser call there, so
the Host header must be a loopback name, which defeats DNS rebinding, and no other origin may ask.
"""

import hmac
import socket
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from larbinpack.errors import JobError
from larbinpack.options import Options

SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(options: Options) -> socket.socket:
    host, port, token = options.status_host.strip("[]"), options.status_port, options.status_token
    if token is None and not is_loopback(host):
        raise JobError(f"LARBIN_STATUS_HOST {host} is not loopback, so it needs a LARBIN_STATUS_TOKEN")
    if token is not None and not (len(token) >= SHORTEST_TOKEN and all("!" <= c <= "~" for c in token)):
        raise JobError(f"LARBIN_STATUS_TOKEN needs {SHORTEST_TOKEN} or more ASCII characters, and no spaces")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        problem = (error.strerror or str(error)).partition(" (while")[0]
        raise JobError(
            f"cannot serve the status on {host} port {port} ({problem}):"
            " change LARBIN_STATUS_PORT or LARBIN_STATUS_HOST"
        ) from None


def refusal(headers: Mapping[str, str], token: str | None, *, is_public: bool) -> tuple[int, str] | None:
    """The status and the reason, unless the request may pass. What is public holds no figures."""
    host = headers.get("Host", "")
    if token is None and not is_loopback(_name_in(host)):
        return 403, "without a token, only a loopback name may be used"
    if is_public:
        return None
    is_own_origin = "Origin" not in headers or headers["Origin"].partition("://")[2] == host
    if not is_own_origin or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return 403, "pages of other sites may not use this server"
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if token and not (scheme.lower() == "bearer" and given.isascii() and hmac.compare_digest(given, token)):
        return 401, "send the token as Authorization: Bearer TOKEN"
    return None


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
