"""Connect through a SOCKS proxy, with the library that Scrapy's ``socks`` extra installs."""

import re
import socket
from base64 import b64decode

from larbinpack.errors import JobError
from larbinpack.net.routes import ProxyError, Route

_PASSWORD = re.compile(rb"^Proxy-Authorization: Basic (\S+)", re.MULTILINE)


async def connect(route: Route, proxy_address: str) -> socket.socket:
    """The proxy resolves the site's name, as an HTTP proxy does."""
    try:
        import python_socks
        from python_socks.async_.asyncio import Proxy
    except ImportError:
        raise JobError("a SOCKS proxy needs a library: pip install 'python-socks[asyncio]'") from None
    assert route.proxy and route.site
    user = password = None
    if found := _PASSWORD.search(route.proxy_headers):
        user, _, password = b64decode(found[1]).decode("latin-1").partition(":")
    kind = python_socks.ProxyType.SOCKS4 if "4" in route.proxy.scheme else python_socks.ProxyType.SOCKS5
    proxy = Proxy(kind, proxy_address, route.proxy.port, user, password, rdns=True)
    try:
        return await proxy.connect(route.site.host, route.site.port, local_addr=route.bind)
    except (python_socks.ProxyError, python_socks.ProxyTimeoutError, UnicodeError, EOFError) as error:
        raise ProxyError(f"the proxy {route.proxy} does not connect to {route.site}: {error}") from None
