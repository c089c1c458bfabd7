"""The tests that a link must pass before the seen table: scope, patterns, extension, traps and depth."""

from __future__ import annotations

from typing import NamedTuple

from larbinpack.errors import Reason
from larbinpack.extract.document import OFFICE_EXTENSIONS
from larbinpack.job.link import Link
from larbinpack.options import Options
from larbinpack.urls.parse import host_of, split
from larbinpack.urls.scope import Owner, Scope
from larbinpack.urls.traps import trap_in

IMAGE_EXTENSIONS = {f".{name}" for name in "avif bmp gif ico jpeg jpg png svg tif tiff webp".split()}  # noqa: SIM905


class Refusal(NamedTuple):
    reason: Reason
    detail: str


OUT_OF_SCOPE = Refusal(Reason.OUT_OF_SCOPE, "it is outside the scope")
_NOT_ALLOWED = Refusal(Reason.FILTERED, "it does not match allow")
_DENIED = Refusal(Reason.FILTERED, "it matches deny")
TOO_DEEP = Refusal(Reason.TOO_DEEP, "it is beyond the depth limit")


class LinkFilter:
    def __init__(self, options: Options) -> None:
        depth_limit, max_length = options.scrapy.depth_limit, options.scrapy.max_url_length
        self.scope = Scope(options.scope)
        self._allow, self._deny = options.allow, options.deny
        self._max_length, self._max_repeats = max_length, options.max_repeats
        self._depth_limit, self._site_limit = depth_limit, options.depth_in_site
        self.limits_depth = bool(depth_limit or options.depth_in_site)
        self.wanted_extensions = tuple((options.specific or {}).values())
        forbidden = set() if options.any_type else set(options.forbidden_extensions)
        forbidden -= {*self.wanted_extensions, *(IMAGE_EXTENSIONS if options.images else ())}
        forbidden -= {
            *[".pdf"] * ("pdf" in options.documents),
            *OFFICE_EXTENSIONS * ("office" in options.documents),
        }
        self._forbidden = tuple(forbidden)
        self._last_parts = {extension.rpartition(".")[2] for extension in forbidden}

    def judge(self, url: str, finder: Owner) -> Owner | Refusal:
        """Whose page a URL is, if it may be followed from a page of ``finder``."""
        origin, path = split(url)
        if (owner := self.scope.owner_of(host_of(origin), path, finder, origin)) is None:
            return OUT_OF_SCOPE
        return self.refusal_of(url, path) or owner

    def refusal_of(self, url: str, path: str) -> Refusal | None:
        """For a URL that is in scope."""
        if self._allow and not self._allow.search(url):
            return _NOT_ALLOWED
        if self._deny and self._deny.search(url):
            return _DENIED
        file = (path.partition("?")[0] if "?" in path else path).lower()
        if (
            (last := file.rpartition(".")[2]) in self._last_parts
            and file.endswith(self._forbidden)
            and not _is_about_a_file(file)
        ):
            return Refusal(Reason.BAD_EXTENSION, f"the extension .{last} is forbidden")
        if trap := trap_in(url, path, self._max_length, self._max_repeats):
            return Refusal(Reason.TRAP, trap)
        return None

    def judge_again(self, link: Link) -> Owner | Refusal:
        """For a link that was queued or stored under other rules."""
        if self.is_too_deep(link.depth, link.site_depth):
            return TOO_DEEP
        return self.judge(link.url, link.owner)

    def is_too_deep(self, depth: int, site_depth: int) -> bool:
        return 0 < self._depth_limit < depth or 0 < self._site_limit < site_depth

    def level(self, depth: int, site_depth: int) -> int | None:
        """How much of the depth limits a link has used up, if there are any."""
        if not self.limits_depth:
            return None
        return (depth if self._depth_limit else 0) + (site_depth if self._site_limit else 0)


def _is_about_a_file(path: str) -> bool:
    """A wiki's page, such as /wiki/File:Map.png."""
    return "/wiki/" in path and ":" in path.rpartition("/")[2]
