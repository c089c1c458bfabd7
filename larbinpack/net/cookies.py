"""Cookies, on the standard library's jar: for a whole run, and along one chain of redirects."""

from __future__ import annotations

import time
from email.message import Message
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

from larbinpack.errors import JobError
from larbinpack.net.cookie_lines import tidied
from larbinpack.net.messages import Fetched
from larbinpack.urls.parse import domain_of, host_of, is_address, split

MOST_IN_A_CHAIN = 30
MOST_PER_DOMAIN = 180  # as in browsers
LONGEST_COOKIE = 4096
_BYTES = "cp437"  # one letter for each byte. In Latin-1, two bytes of UTF-8 are spaces, which get stripped
_POLICY = DefaultCookiePolicy(
    strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain, strict_ns_set_initial_dollar=False
)


class Jar:
    """URLs are normalized ones. Every byte of a name or value goes back as it came."""

    def __init__(self) -> None:
        # One for each registered domain: no cookie can cross a public suffix, and a look-up stays quick.
        self._jars: dict[str, CookieJar] = {}

    def rows(self) -> list[list[Any]]:
        """Each live cookie as [domain, scheme, name, value, path, expiry], with ``add``'s kind of domain."""
        return [
            [
                site if cookie.domain == _jar_name(site) else cookie.domain,
                "https" if cookie.secure else "http",
                cookie.name,
                cookie.value,
                cookie.path,
                cookie.expires,
            ]
            for site, jar in self._jars.items()
            for cookie in jar
            if not cookie.is_expired()
        ]

    def header(self, url: str) -> bytes | None:
        """The value of the Cookie header for a request."""
        if not (jar := self._jars.get(domain_of(_host(url)))):
            return None
        request = Request(url)
        jar.add_cookie_header(request)
        value = request.get_header("Cookie")
        return value.encode(_BYTES) if value else None

    def update(self, fetched: Fetched) -> None:
        """Take in what an answer sets or deletes."""
        if not (lines := fetched.headers.get(b"Set-Cookie")):
            return
        message = Message()
        for line in lines[-MOST_PER_DOMAIN:]:
            if len(line) <= LONGEST_COOKIE and not any(byte in line for byte in b"\0\r\n"):
                message.set_raw("Set-Cookie", tidied(line.decode(_BYTES)))
        host, request = _host(fetched.url), Request(fetched.url)
        jar = self._jar_of(host)
        response: Any = SimpleNamespace(info=lambda: message)
        for cookie in jar.make_cookies(response, request):
            if len(jar) >= MOST_PER_DOMAIN and not any(_is_same(cookie, each) for each in jar):
                continue  # the earliest stay, since a login's are among them
            if cookie.domain_specified:
                domain = cookie.domain.lstrip(".")
                if domain == host and (is_address(host) or "." not in host):
                    cookie.domain, cookie.domain_specified = _jar_name(host), False
                elif domain_of(domain) != domain_of(host):
                    continue
            jar.set_cookie_if_ok(cookie, request)

    def add(
        self, domain: str, name: str, value: str | None, path: str, expires: int | None, *, is_secure: bool
    ) -> None:
        """A dot in front of ``domain`` takes in its subdomains."""
        host = domain.lstrip(".")
        is_shared = domain.startswith(".") and "." in host and not is_address(host)
        cookie = Cookie(
            version=0,
            name=name,
            value=value,
            port=None,
            port_specified=False,
            domain=domain if is_shared else _jar_name(host),
            domain_specified=is_shared,
            domain_initial_dot=is_shared,
            path=path,
            path_specified=True,
            secure=is_secure,
            expires=expires,
            discard=expires is None,
            comment=None,
            comment_url=None,
            rest={},
        )
        self._jar_of(host).set_cookie(cookie)

    def load(self, path: str | Path) -> None:
        """Read a Netscape cookies.txt. MozillaCookieJar refuses many, and its errors show their secrets."""
        try:
            text = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            raise JobError(f"cannot read the cookies in {path}: {error.strerror}") from None
        expiries = []
        for number, raw in enumerate(text.splitlines(), 1):
            line = raw.lstrip().removeprefix(b"#HttpOnly_").decode(_BYTES)
            if not line or line.startswith("#"):
                continue
            try:
                expiries.append(self._add_line(line))
            except (ValueError, OverflowError):
                raise JobError(
                    f"line {number} of {path} is not in the Netscape cookies.txt format, which has tabs "
                    "between domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name and value"
                ) from None
        if not expiries:
            raise JobError(f"{path} holds no cookies")
        if all(expires and expires <= time.time() for expires in expiries):
            raise JobError(f"every cookie in {path} has expired: log in and export them again")

    def _add_line(self, line: str) -> int | None:
        domain, subdomains, path, secure, expiry, name, *value = line.split("\t", 6)
        if not {subdomains.upper(), secure.upper()} <= {"TRUE", "FALSE"} or "\0" in line:
            raise ValueError
        domain = domain.lower().lstrip(".")
        if domain.count(":") == 1:  # wget writes the port, which cookies ignore
            domain = domain.partition(":")[0]
        if subdomains.upper() == "TRUE":
            domain = "." + domain
        expires = max(0, int(float(expiry or 0))) or None
        is_secure = secure.upper() == "TRUE"
        if name:
            self.add(domain, name, "".join(value), path or "/", expires, is_secure=is_secure)
        else:
            self.add(domain, "".join(value), None, path or "/", expires, is_secure=is_secure)
        return expires

    def _jar_of(self, host: str) -> CookieJar:
        return self._jars.setdefault(domain_of(host), CookieJar(_POLICY))


def after(cookies: list[Any], fetched: Fetched) -> list[Any]:
    """A chain's cookies after one more answer, as ``Jar.rows`` gives them."""
    if b"Set-Cookie" not in fetched.headers:
        return cookies
    jar = _restore(cookies)
    jar.update(fetched)
    newest_last = sorted(jar.rows(), key=lambda row: row not in cookies)
    return newest_last[-MOST_IN_A_CHAIN:]


def header(cookies: list[Any], url: str) -> bytes | None:
    """The value of the Cookie header for the next request of a chain."""
    return _restore(cookies).header(url) if cookies else None


def _restore(cookies: list[Any]) -> Jar:
    jar = Jar()
    for domain, scheme, name, value, *rest in cookies:
        if not rest:  # version 0.1 stored UTF-8 text, with no path or expiry
            name, value, rest = name.encode().decode(_BYTES), value.encode().decode(_BYTES), ["/", None]
        jar.add(domain, name, value, rest[0], rest[1], is_secure=scheme == "https")
    return jar


def _is_same(one: Cookie, other: Cookie) -> bool:
    return (one.name, one.domain, one.path) == (other.name, other.domain, other.path)


def _host(url: str) -> str:
    return host_of(split(url)[0])


def _jar_name(host: str) -> str:
    """http.cookiejar puts .local after a name without dots."""
    host = f"[{host}]" if ":" in host else host
    return host if "." in host else host + ".local"
