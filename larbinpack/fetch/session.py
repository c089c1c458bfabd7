"""The secrets that the user has given, and where each may be sent. They stay in RAM.

Each seed adds its site as it is read. A request gets the headers and cookies of the site that both its URL
and its seed belong to, and the cookies that its answer sets go into the same jar.
"""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import can_ada
from w3lib.http import basic_auth_header

from larbinpack.net.cookies import Jar
from larbinpack.net.messages import Fetched, Fields
from larbinpack.options import Options
from larbinpack.urls.parse import host_of, site_of, split
from larbinpack.urls.scope import is_within

logger = logging.getLogger("larbinpack")

SECRET_HEADERS = (b"Cookie", b"Authorization")
_NO_SIGN_OF_A_LOGIN = (b"Accept", b"Cache-Control", b"From", b"Referer", b"User-Agent")
_HTTP_ONLY_IN_A_FILE = re.compile(rb"^#HttpOnly_(?:[^\t\n]*\t){5}([^\t\n]*)", re.MULTILINE)


class Session:
    """A seed's site is its host, with or without ``www.``, and its subdomains.

    What is given for an https seed is never sent over http. Headers keep to the seed's port, too.
    """

    def __init__(self, options: Options) -> None:
        defaults = options.scrapy.headers
        self._headers = {name: defaults[name] for name in SECRET_HEADERS if name in defaults}
        for name, value in options.headers:
            self._headers[name.title().encode()] = [value.encode()]
        self.has_login = bool(options.cookies) or any(
            not name.startswith(_NO_SIGN_OF_A_LOGIN) for name in self._headers
        )
        self._given_cookies = self._headers.pop(b"Cookie", [])
        self._passwords: dict[str, bytes] = {}  # by origin
        self._origins: dict[str, set[str]] = {}  # of the seeds, by site
        self._jar, self._unchecked_file = Jar(), options.cookies
        self._hidden_from_scripts: set[bytes] = set()
        self._on_login: list[Callable[[], None]] = []
        if options.cookies:
            self._jar.load(path := Path(options.cookies).expanduser())
            self._hidden_from_scripts.update(_HTTP_ONLY_IN_A_FILE.findall(path.read_bytes()))

    def when_logged_in(self, action: Callable[[], None]) -> None:
        """Now, or with the first seed that has a password."""
        if self.has_login:
            action()
        else:
            self._on_login.append(action)

    def add_seed(self, url: str, as_given: str) -> None:
        origin = split(url)[0]
        if "@" in as_given and "://" in as_given and (parts := can_ada.parse(as_given)).has_credentials():
            header = basic_auth_header(unquote(parts.username), unquote(parts.password), "utf-8")
            self._passwords[origin] = header
            while self._on_login:
                self._on_login.pop()()
        if self.has_login or self._headers:
            self._origins.setdefault(site_of(host_of(origin)), set()).add(origin)
        if self._unchecked_file and not self._jar.header(url):
            logger.warning("No cookie in %s is for %s", self._unchecked_file, url)
            self._unchecked_file = None

    def is_logged_in(self, url: str, seed: str) -> bool:
        """Whether a request for the URL is made in the user's name."""
        return bool(
            (self.has_login and self.covers(url, seed)) or (self._passwords and self._password_for(url))
        )

    @property
    def has_secrets(self) -> bool:
        """Unlike ``has_login``, this may come to hold with any seed."""
        return self.has_login or bool(self._passwords)

    def covers(self, url: str, seed: str) -> bool:
        """Whether a URL that ``seed`` has led to is on a seed's site."""
        return bool(self._seeds_above(url, seed))

    def headers_for(self, url: str, seed: str) -> Fields:
        headers: Fields = {}
        if (self.has_login or self._headers) and (origins := self._seeds_above(url, seed)):
            cookies = []
            if _port(split(url)[0]) in map(_port, origins):
                headers, cookies = dict(self._headers), self._given_cookies
            if cookie := merged_cookies(*cookies, self._jar.header(url) or b""):
                headers[b"Cookie"] = [cookie]
        if self._passwords and (password := self._password_for(url)):
            headers[b"Authorization"] = [password]
            if b"Cookie" not in headers and (from_jar := self._jar.header(url)):
                headers[b"Cookie"] = [from_jar]
        return headers

    def _password_for(self, url: str) -> bytes | None:
        origin = split(url)[0]
        before_upgrade = origin.replace("https://", "http://") if origin.count(":") == 1 else origin
        return self._passwords.get(origin) or self._passwords.get(before_upgrade)

    def keep_cookies(self, fetched: Fetched, seed: str) -> bool:
        """Keep for this run what a seed's site sets. Says whether the answer had any such."""
        lines = fetched.headers.get(b"Set-Cookie")
        if not (lines and self.is_logged_in(fetched.url, seed)):
            return False
        self._jar.update(fetched)
        for line in lines:
            if b"httponly" in line.partition(b";")[2].lower():
                self._hidden_from_scripts.add(line.partition(b"=")[0].strip())
        return True

    def cookies_for_scripts(self, url: str, seed: str) -> dict[str, str]:
        header = self._jar.header(url) if self.is_logged_in(url, seed) else None
        return {
            name.decode(errors="replace"): pair.partition(b"=")[2].decode(errors="replace")
            for name, pair in _pairs(header or b"")
            if name not in self._hidden_from_scripts
        }

    def _seeds_above(self, url: str, seed: str) -> list[str]:
        """The origins of the seeds on whose sites a URL is. Another worker may have been given ``seed``."""
        host = name = host_of(split(url)[0])
        origins = {split(seed)[0]} if seed else set()
        while name:
            origins |= self._origins.get(name, set())
            name = name.partition(".")[2]
        return [
            origin
            for origin in origins
            if is_within(host, site_of(host_of(origin)))
            and (url.startswith("https") or not origin.startswith("https"))
        ]


def merged_cookies(*headers: bytes) -> bytes:
    """One value for the Cookie header. For each name, the last header that has it counts."""
    merged: list[tuple[bytes, bytes]] = []
    for pairs in map(_pairs, headers):
        names = {name for name, _ in pairs}
        merged = [each for each in merged if each[0] not in names] + pairs
    return b"; ".join(pair for _, pair in merged)


def _pairs(header: bytes) -> list[tuple[bytes, bytes]]:
    """Each cookie's name, and the whole of it."""
    return [(pair.partition(b"=")[0], pair) for pair in map(bytes.strip, header.split(b";")) if pair]


def _port(origin: str) -> str:
    """Empty for the usual port of either scheme."""
    return origin.partition("//")[2].rpartition("]")[2].partition(":")[2]
