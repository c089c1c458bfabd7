"""Fetch what pages need in order to be shown: for an archive all of it, and for an audit the stylesheets.

An asset is a check whose body is wanted. So no scope or budget holds it, and it gives no item.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator

from larbinpack.errors import JobError
from larbinpack.extract.document import Document
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched
from larbinpack.options import Options

MAX_NESTING = 5  # of frames and imported stylesheets


class Assets:
    def __init__(self, options: Options) -> None:
        if options.assets and not (options.warc_dir or options.mirror_dir or options.save_dir):
            raise JobError("assets are stored only by LARBIN_WARC_DIR, LARBIN_MIRROR_DIR or LARBIN_SAVE_DIR")
        self._options = options
        self.on_asset: list[Callable[[Fetched, Link], Awaitable[None]]] = []
        # Stubs that forward, and script shells. They give no item, but a replay needs them.
        self.on_unwritten_page: list[Callable[[Fetched, Link | None], None]] = []

    def wanted_of(self, document: Document) -> Iterator[tuple[str, str]]:
        """The kind and URL of each."""
        options, base = self._options, document.base
        unwanted = None if options.assets else options.ignore
        for kind, href, _ in document.references:
            url = base.resolve(href) if options.assets or kind == "stylesheet" else None
            if url and not (unwanted and unwanted.search(url)):
                yield kind, url

    async def store(self, fetched: Fetched, link: Link) -> None:
        for listener in self.on_asset if self._options.assets else ():
            await listener(fetched, link)

    def store_unwritten(self, fetched: Fetched, link: Link) -> None:
        for listener in self.on_unwritten_page:
            listener(fetched, link)
