"""Which URLs belong to a crawl.

Each link carries the *root* of the seed that led to it: a host and a path, such as
``example.com/docs/``. So scope needs no shared state, however many seeds and workers there are.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from larbinpack.urls.parse import domain_of, host_of, site_of, split

# Links from one seed's site into another's are followed for this many seeds. More would cost RAM.
MAX_LINKED_SEEDS = 20_000
IN_WORDS = {
    "site": "each seed's host and its subdomains, below the seed's folder",
    "domain": "each seed's registered domain",
    "seeds": "the seeds alone, following no links",
    "web": "the whole web",
}
_INDEX_FILE = re.compile(r"(?<=/)(index|default|home)\.\w+$")


class Owner(NamedTuple):
    """The seed to which a page is credited."""

    seed: str
    tag: str | None
    root: str


def contains(root: str, host: str, path: str) -> bool:
    slash = root.index("/")
    name, folder = root[:slash], root[slash:]
    if host != name and not host.endswith("." + name):
        return False
    return path.startswith(folder) and (folder[-1] == "/" or path[len(folder) :][:1] in "/?")


class Scope:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        # Plain tuples, which the garbage collector stops scanning.
        self._by_root: dict[str, tuple[str, str | None, str]] = {}
        self._hosts: set[str] = set()
        self._count = 0

    def root_of(self, url: str, *, whole_site: bool = False) -> str:
        if self.kind == "web":
            return ""
        host, path = _host_and_path(url)
        if self.kind == "domain":
            return domain_of(host) + "/"
        return site_of(host) + ("/" if whole_site else path[: path.rindex("/") + 1])

    def root_after_redirect(self, root: str, source: str, target: str) -> str:
        """The root of a seed that has moved from ``source`` to ``target``."""
        if self.kind == "web":
            return root
        host, path = _host_and_path(target)
        if contains(root, host, path):
            # Only now is it known that /docs was a folder.
            names_folder = self.kind == "site" and path == _host_and_path(source)[1] + "/"
            return self.root_of(target) if names_folder else root
        if domain_of(host) == domain_of(root.partition("/")[0]):
            return self.root_of(target)
        # A company's page on a social site is not the whole social site.
        path = _INDEX_FILE.sub("", path)
        return self.root_of(target) if path == "/" else site_of(host) + path

    def add(self, owner: Owner) -> None:
        if self.kind in {"site", "domain"} and self._count < MAX_LINKED_SEEDS:
            self._count += 1
            self._by_root.setdefault(owner.root, (*owner,))
            self._hosts.add(owner.root.partition("/")[0])

    def owner_of(self, host: str, path: str, finder: Owner) -> Owner | None:
        """Whose page this is, given whose page links to it. None means out of scope."""
        if self.kind == "web" or contains(finder.root, host, path):
            return finder
        name = host
        while name:
            if name in self._hosts:
                folder = path.partition("?")[0]
                while folder:
                    folder = folder.rpartition("/")[0]
                    if found := self._by_root.get(f"{name}{folder}/"):
                        owner = Owner(*found)
                        if not (owner.seed == finder.seed and finder.root.startswith(owner.root)):
                            return owner
            name = name.partition(".")[2]
        return None


def _host_and_path(url: str) -> tuple[str, str]:
    origin, path = split(url)
    return host_of(origin), path.partition("?")[0]
