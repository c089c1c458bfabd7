"""Resolve links as a browser does (the WHATWG URL Standard) and take the results apart."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import quote

import can_ada

if TYPE_CHECKING:
    from tldextract import TLDExtract

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_FINAL_DOT = re.compile(r"\A(https?://[^/:]*[^/:.])\.(?=[:/])")
_ROUTE = re.compile(r"[^#]*(#!?/[^#]+)")
_CREDENTIALS = re.compile(r"(?<=//)[^\s/]*@|^[^\s/:]*:[^\s/]*@")


class Base:
    """The URL and encoding of a document, against which its links resolve."""

    __slots__ = ("_legacy_encoding", "_url")

    def __init__(self, url: str, encoding: str = "utf-8") -> None:
        self._url = can_ada.parse(url)
        self._legacy_encoding = None if encoding.startswith("utf") else encoding

    def join(self, href: str) -> str | None:
        """The absolute URL, of any scheme, or None if a browser would refuse the link."""
        if self._legacy_encoding and not href.isascii():
            href = _encode_query(href, self._legacy_encoding)
        try:
            return (self._url + href).href
        except (ValueError, TypeError):
            return None

    def resolve(self, href: str) -> str | None:
        """The http(s) URL to fetch, without fragment, credentials or a host's last dot; else None."""
        return _to_fetch(self.join(href))

    def resolve_page(self, href: str) -> str | None:
        """The same, but with the fragment if that is an application's route: ``#/cart`` or ``#!/cart``."""
        url = _to_fetch(joined := self.join(href))
        route = _ROUTE.match(joined or "") if url and "#" in href else None
        return f"{url}{route[1]}" if route else url


@lru_cache(maxsize=4096)  # each component asks about the request at hand
def normalize(url: str) -> str | None:
    """An absolute http(s) URL in the form that ``Base.resolve`` gives; else None."""
    try:
        return _to_fetch(can_ada.parse(url).href)
    except (ValueError, TypeError):
        return None


def _to_fetch(url: str | None) -> str | None:
    if url is None or not url.startswith(("http://", "https://")):
        return None
    if "#" in url:
        url = url.partition("#")[0]
    if "@" in url:
        scheme, _, authority, path = url.split("/", 3)
        url = f"{scheme}//{authority.rpartition('@')[2]}/{path}"
    if "./" in url or ".:" in url:
        url = _FINAL_DOT.sub(r"\1", url)
    return url


def _encode_query(href: str, encoding: str) -> str:
    """Browsers send a path as UTF-8, but a query in the encoding of the page."""

    def escape(run: re.Match[str]) -> str:
        return quote(run[0], safe="", encoding=encoding, errors="xmlcharrefreplace")

    rest, hash_mark, fragment = href.partition("#")
    path, question_mark, query = rest.partition("?")
    return path + question_mark + _NON_ASCII.sub(escape, query) + hash_mark + fragment


def split(url: str) -> tuple[str, str]:
    """The origin, and the path with its query, of a normalized URL."""
    slash = url.index("/", 8)
    return url[:slash], url[slash:]


@lru_cache(maxsize=4096)
def host_of(origin: str) -> str:
    authority = origin.partition("//")[2]
    return authority[1:].partition("]")[0] if authority[0] == "[" else authority.partition(":")[0]


def site_of(host: str) -> str:
    """A host is the same site with and without ``www.``."""
    return host[4:] if host.startswith("www.") and "." in host[4:] else host


def is_address(host: str) -> bool:
    if not (host[-1:].isdigit() or ":" in host):
        return False
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=16384)
def domain_of(host: str) -> str:
    """The registered domain. Under a suffix that is not listed, that is the last two labels."""
    if is_address(host):
        return host
    parts = _suffix_list()(host)
    if parts.suffix:
        return parts.top_domain_under_public_suffix or host
    return ".".join(host.split(".")[-2:])


@lru_cache(maxsize=4096)
def is_public_suffix(name: str) -> bool:
    return _suffix_list()(name).suffix == name


@cache
def _suffix_list() -> TLDExtract:
    from tldextract import TLDExtract

    # Left to itself, tldextract downloads the list.
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def without_credentials(text: str) -> str:
    """Text that may hold URLs, even broken ones, made fit for a log or a report."""
    return _CREDENTIALS.sub("", text) if "@" in text else text
