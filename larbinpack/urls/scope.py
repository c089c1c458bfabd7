"""Which URLs belong to a crawl.

Each link carries the *root* of the seed that led to it: a host and a path, such as
``example.com/docs/``, and a port if the seed names one. So scope needs no shared state, however many
seeds and workers there are.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from larbinpack.urls.parse import domain_of, host_of, is_public_suffix, normalize, site_of, split

# Links from one seed's site into another's are followed for this many seeds. More would cost RAM.
MAX_LINKED_SEEDS = 20_000
IN_WORDS = {
    "site": "each seed's host and its subdomains, below the seed's folder",
    "domain": "each seed's registered domain",
    "seeds": "the seeds alone, following no links",
    "web": "the whole web",
}
_INDEX_FILE = re.compile(r"(?<=/)(index|default|home)\.\w+$")
_PORT = re.compile(r":\d+$")
_HOME = re.compile(r"(home(page)?|index|default|main|start(seite)?|welcome|accueil|inicio)(\.\w+)?")
_LANGUAGE = re.compile(
    r"(ar|bg|cs|da|de|el|en|es|et|fi|fr|he|hr|hu|id|it|ja|ko|lt|lv|nb|nl|no|pl|pt|ro|ru|sk|sl|sv|th|tr|uk|vi|zh)"
    r"([-_][a-z]{2,4})?(\.html?)?"
)


class Owner(NamedTuple):
    """The seed to which a page is credited."""

    seed: str
    tag: str | None
    root: str


def contains(root: str, host: str, path: str, origin: str = "") -> bool:
    slash = root.find("/")
    name, folder = root[:slash], root[slash:]
    if host != name and not is_within(host, name) and not is_within(origin.partition("//")[2], name):
        return False
    return path.startswith(folder) and (folder[-1] == "/" or path[len(folder) :][:1] in "/?")


def is_within(host: str, site: str) -> bool:
    """Whether a host is a site or its subdomain. Under a public suffix, each name is a site of its own."""
    if not host.endswith("." + site):
        return host == site
    return host == "www." + site or not is_public_suffix(site.partition(":")[0])


class Scope:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        # Plain tuples, which the garbage collector stops scanning.
        self._by_root: dict[str, tuple[str, str | None, str]] = {}
        self._hosts: set[str] = set()

    def root_of(self, url: str, *, whole_site: bool = False) -> str:
        if self.kind == "web":
            return ""
        path = _host_and_path(url)[1]
        name = _name_of(url, domain_of if self.kind == "domain" else site_of)
        return name + ("/" if whole_site or self.kind == "domain" else path[: path.rindex("/") + 1])

    def root_anew(self, seed: str, root: str) -> str:
        """The root of a link that may have been queued under another kind of scope."""
        name = root.partition("/")[0]
        has_moved = root and domain_of(name.partition(":")[0]) != domain_of(host_of(split(seed)[0]))
        return self.root_of(normalize(f"http://{root}") or seed if has_moved else seed)

    def root_after_redirect(self, root: str, source: str, target: str) -> str:
        """The root of a seed that has moved from ``source`` to ``target``."""
        if self.kind == "web":
            return root
        host, path = _host_and_path(target)
        if contains(root, host, path, split(target)[0]):
            # Only now is it known that /docs was a folder.
            names_folder = self.kind == "site" and path == _host_and_path(source)[1] + "/"
            return self.root_of(target) if names_folder else root
        if domain_of(host) == domain_of(_PORT.sub("", root.partition("/")[0])):
            return self.root_of(target)
        if _is_home_page(path):
            return self.root_of(target, whole_site=True)
        # A company's page on a social site is not the whole social site.
        return _name_of(target, site_of) + _INDEX_FILE.sub("", path)

    def add(self, owner: Owner) -> bool:
        """False if there are too many seeds for links from other seeds' sites to lead into this one's."""
        if self.kind in {"site", "domain"} and owner.root not in self._by_root:
            if len(self._by_root) >= MAX_LINKED_SEEDS:
                return False
            self._by_root[owner.root] = (*owner,)
            self._hosts.add(owner.root.partition("/")[0])
        return True

    def owner_of(self, host: str, path: str, finder: Owner, origin: str = "") -> Owner | None:
        """Whose page this is, given whose page links to it. None means out of scope."""
        if self.kind == "web" or contains(finder.root, host, path, origin):
            return finder
        authority = origin.partition("//")[2]
        for whole in (authority, host) if authority != host else (host,):
            name = whole
            while name:
                if (
                    name in self._hosts
                    and is_within(whole, name)
                    and (owner := self._below(name, path, finder))
                ):
                    return owner
                name = name.partition(".")[2]
        return None

    def folder_at(self, origin: str, root: str) -> str | None:
        """How URLs of an origin begin that are sure to belong to ``root``."""
        folder = "/" if self.kind == "web" else root[root.find("/") :]
        is_inside = self.kind == "web" or contains(root, host_of(origin), folder, origin)
        return origin + folder if is_inside and folder.endswith("/") else None

    def _below(self, name: str, path: str, finder: Owner) -> Owner | None:
        folder = path.partition("?")[0]
        while folder:
            folder = folder.rpartition("/")[0]
            if found := self._by_root.get(f"{name}{folder}/"):
                owner = Owner(*found)
                if not (owner.seed == finder.seed and finder.root.startswith(owner.root)):
                    return owner
        return None


def _name_of(url: str, shorten: Callable[[str], str]) -> str:
    origin = split(url)[0]
    host, authority = host_of(origin), origin.partition("//")[2]
    if not _PORT.search(authority):
        return shorten(host)
    return authority if ":" in host else shorten(host) + authority[len(host) :]


def _is_home_page(path: str) -> bool:
    """Such as /, /de/ or /us/en/home.html. A lone /hp may be anybody's page."""
    parts = [part for part in path.lower().split("/") if part]
    is_known = [bool(_HOME.fullmatch(part) or _LANGUAGE.fullmatch(part)) for part in parts]
    return not parts or (
        any(is_known) and all(known or len(part) == 2 for known, part in zip(is_known, parts, strict=True))
    )


def _host_and_path(url: str) -> tuple[str, str]:
    origin, path = split(url.partition("#")[0])
    return host_of(origin), path.partition("?")[0]
