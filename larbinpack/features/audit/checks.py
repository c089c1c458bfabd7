"""What is done with a good answer to a link that is not crawled: a target of the audit, or an asset."""

from __future__ import annotations

from larbinpack.crawl.page_links import PageLinks
from larbinpack.crawl.reading import Reading
from larbinpack.extract.document import HTML_TYPES, Wanted
from larbinpack.features.assets.feature import Assets
from larbinpack.job.link import ASSET, Link
from larbinpack.net.messages import Fetched
from larbinpack.options import Options

_BLANKS_AND_BOM = b" \t\r\n\xef\xbb\xbf"


class Checks:
    def __init__(self, options: Options, reading: Reading, assets: Assets, page_links: PageLinks) -> None:
        self._reading, self._assets, self._page_links = reading, assets, page_links
        self._is_audit = bool(options.audit)

    async def answered(self, link: Link, fetched: Fetched) -> None:
        is_asset = bool(link.flags & ASSET)
        if is_asset:
            await self._assets.store(fetched, link)
        kind = fetched.content_type.lower()
        # Servers call many things HTML that browsers still run or show.
        is_web_page = kind.startswith(HTML_TYPES) and fetched.body[:1024].lstrip(_BLANKS_AND_BOM).startswith(
            b"<"
        )
        if is_web_page or (is_asset and kind.startswith("text/css")):
            wanted = Wanted(references=is_asset, as_target=self._is_audit)
            document = await self._reading.read(fetched, wanted)
            await self._page_links.follow_check(link, document)
