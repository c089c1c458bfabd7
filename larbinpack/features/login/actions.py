"""In a crawl with a login, keep every link that acts from being requested.

Most are taken out of their page. A URL that only its anchor gave away is remembered, for it may come by
another way.
"""

from collections import Counter
from dataclasses import replace

from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import Document
from larbinpack.extract.login_pages import logs_out
from larbinpack.features.login.words import why_it_acts
from larbinpack.job.gaps import Gaps
from larbinpack.job.link import INHERITED, SEED, Link
from larbinpack.options import Options
from larbinpack.urls.tokens import without_tokens

MOST_REMEMBERED = 100_000
LOGS_OUT, SENT_OTHERWISE = "it would log out", "a script sends it with another method than GET"


class Actions:
    def __init__(self, options: Options, gaps: Gaps) -> None:
        self._allowed, self._gaps = options.allow_actions, gaps
        self._known: dict[str, str] = {}  # those that only their anchors gave away, with how
        self._recorded: set[str] = set()

    def why(self, url: str, text: str = "") -> str | None:
        if self._allowed and self._allowed.search(url):
            return None
        return LOGS_OUT if logs_out(url, text) else why_it_acts(url, text) or self._known.get(url)

    def admit(self, link: Link) -> None:
        """Such a URL may also come from a redirect, a sitemap or an earlier run."""
        why = self.why(link.url)
        # The user has named a seed, and a browser loads an asset unasked.
        if why and (
            why == LOGS_OUT or not (link.flags & SEED or (link.kind.is_reference and link.kind.is_archived))
        ):
            link.url = without_tokens(link.url)
            raise FetchError(Reason.ACTS, why)

    def take_out(self, page: Link, document: Document) -> Document:
        """The document without its links that act."""
        sent, confirmed = document.scripted or ([], [])
        # Another anchor may lead to the same URL by GET, as "Show" does beside "Destroy".
        only_sent = set(sent) - (Counter(document.hrefs) - Counter(sent)).keys()
        only_confirmed = set(confirmed) - set(sent)
        anchors = list(zip(document.hrefs, document.texts or (), strict=False))
        urls, found = list(map(document.base.resolve_page, document.hrefs)), dict[str, tuple[str, str]]()
        for url, (href, text) in zip(urls, anchors, strict=False):
            # Where such a link leads to its own page, a script does the work.
            if not url or url == page.url or (self._allowed and self._allowed.search(url)):
                continue
            if href in only_sent:
                found[url] = self.why(url) or SENT_OTHERWISE, text
            elif why := self.why(url, "" if href in sent else text) or (
                href in only_confirmed and "a script confirms it"
            ):
                found[url] = why, text
                if len(self._known) < MOST_REMEMBERED and not self.why(url):
                    self._known[url] = why
        if not found:
            return document
        for url, (why, _) in found.items():
            self._record(page, url, why)
        kept = [anchor for url, anchor in zip(urls, anchors, strict=False) if url not in found]
        actions = [(without_tokens(url), text) for url, (_, text) in found.items()]
        return replace(
            document, hrefs=[href for href, _ in kept], texts=[text for _, text in kept], actions=actions
        )

    def _record(self, page: Link, url: str, why: str) -> None:
        if (shown := without_tokens(url)) not in self._recorded:
            if len(self._recorded) < MOST_REMEMBERED:
                self._recorded.add(shown)
            link = Link(
                url, page.depth + 1, page.site_depth + 1, page.url, *page.owner, page.flags & INHERITED
            )
            self._gaps.skip(Reason.ACTS, shown, why, link.record() if shown == url else None)
