"""The keys under which URLs enter the seen table."""

from __future__ import annotations

from collections.abc import Callable, Collection

from larbinpack.seen.classic import url_code
from larbinpack.urls.key import Canonicalizer, canonical, hash128, variant


class Keys:
    def __init__(
        self, ignored_params: Collection[str], *, is_classic: bool, custom: Callable[[str], int] | None = None
    ) -> None:
        """``custom`` is a project's own fingerprinter, which then decides what is equal."""
        trimmer = Canonicalizer(ignored_params)
        self.canonicalize: Callable[[str], str] = trimmer if ignored_params else canonical
        self.of_url: Callable[[str], int] = url_code if is_classic else self._hashed
        if custom:
            self.of_url = lambda url: custom(trimmer.strip(url))

    def tell_routes_apart(self) -> None:
        """For a crawl that renders. Its URLs have a fragment only where that is a page of its own."""
        canonicalize, of_url = self.canonicalize, self.of_url
        self.canonicalize = lambda url: canonicalize(url.partition("#")[0]) + "".join(url.partition("#")[1:])

        def key_with_route(url: str) -> int:
            plain, _, route = url.partition("#")
            return variant(of_url(plain), route) if route else of_url(url)

        self.of_url = key_with_route

    def _hashed(self, url: str) -> int:
        return hash128(self.canonicalize(url).encode())
