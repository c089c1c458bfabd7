"""Proxies from the environment, as curl reads them. Scrapy's middleware overlooks some."""

from __future__ import annotations

from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import getproxies

from scrapy import Request
from scrapy.downloadermiddlewares import httpproxy
from scrapy.utils.httpobj import urlparse_cached


class HttpProxyMiddleware(httpproxy.HttpProxyMiddleware):
    """Adds ``ALL_PROXY``, and ranges such as ``10.0.0.0/8`` in ``no_proxy``."""

    def __init__(self, auth_encoding: str | None = "latin-1") -> None:
        super().__init__(auth_encoding)
        if fallback := self.proxies.get("all"):
            password, url = fallback
            for scheme in ("http", "https"):  # Scrapy gives one that names no scheme the variable's name
                self.proxies.setdefault(scheme, (password, url.replace("all://", "http://", 1)))
        self._direct = []
        for entry in getproxies().get("no", "").split(","):
            with suppress(ValueError):
                self._direct.append(ip_network(entry.strip(), strict=False))

    def process_request(self, request: Request) -> Any:  # type: ignore[override]
        with suppress(ValueError):  # it is a name
            address = ip_address(urlparse_cached(request).hostname or "")
            if any(address in network for network in self._direct):
                request.meta.setdefault("proxy", None)
        return super().process_request(request)
