"""The secrets that the user has given, and where each may be sent. They stay in RAM."""

from __future__ import annotations

from urllib.parse import unquote

import can_ada
from w3lib.http import basic_auth_header

from larbinpack.net.messages import Fields
from larbinpack.options import Options
from larbinpack.urls.parse import host_of, site_of, split

SECRET_HEADERS = (b"Cookie", b"Authorization")


class Session:
    def __init__(self, options: Options) -> None:
        defaults = options.scrapy.headers
        self._headers = {name: defaults[name] for name in SECRET_HEADERS if name in defaults}
        self._passwords: dict[str, bytes] = {}  # by origin

    def add_seed(self, url: str, as_given: str) -> None:
        if "@" in as_given and "://" in as_given and (parts := can_ada.parse(as_given)).has_credentials():
            header = basic_auth_header(unquote(parts.username), unquote(parts.password), "utf-8")
            self._passwords[split(url)[0]] = header

    def headers_for(self, url: str, seed: str) -> Fields:
        """For a URL that ``seed`` has led to."""
        headers = dict(self._headers) if self._headers and _is_on_site_of(seed, url) else {}
        if self._passwords:
            origin = split(url)[0]
            before_upgrade = origin.replace("https://", "http://") if origin.count(":") == 1 else origin
            if password := self._passwords.get(origin) or self._passwords.get(before_upgrade):
                headers[b"Authorization"] = [password]
        return headers


def _is_on_site_of(seed: str, url: str) -> bool:
    is_downgrade = seed.startswith("https") and not url.startswith("https")
    site = site_of(host_of(split(seed)[0]))
    return not is_downgrade and f".{host_of(split(url)[0])}".endswith(f".{site}")
