"""Whether a page has changed, and whether a new one is a duplicate of one that is still there."""

from larbinpack.crawling.page import Page
from larbinpack.features.refresh.ledger import Ledger
from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.stores.tables import OWNERS, SKETCHES, Record
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import site_of

MOST_COPIES = 3


def is_same(page: Page, texts: list[str], earlier: Record, record: Record, *, is_read_alike: bool) -> bool:
    """``texts`` names the page's fields of text."""
    is_marked_alike = earlier.get("noindex", False) == record.get("noindex", False)
    if is_read_alike and is_marked_alike and record["body"] == earlier["body"]:
        return True
    if "content" in record and "content" in earlier:
        return record["content"] == earlier["content"] or record.get("digest", 0) == earlier.get("digest")
    if "text" in earlier and texts:  # all that format 1 knows
        text = "\n".join(page[name] or "" for name in texts).encode(errors="replace")
        return earlier["body"] == record["body"] or earlier["text"] == f"{hash128(text):x}"
    return False


class Owners:
    """Which page has each content now. The content table cannot tell, since it never forgets."""

    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._tables, self._ledger, self._options = job.tables, ledger, job.options

    def _name(self, link: Link, record: Record) -> str:
        site = "" if self._options.dedup_across_sites else site_of(link.host)
        has_no_text = record.get("digest") == record["body"]
        return f"{site} {record['body'] if has_no_text else record.get('content', record['body'])}"

    def add(self, link: Link, key: str, record: Record) -> None:
        self._tables.put(OWNERS, self._name(link, record), [key])

    async def is_copy(self, link: Link, key: str, record: Record, began: float) -> bool:
        """Its original is then checked too, in case the page has only moved."""
        (keys,) = await self._tables.get(OWNERS, [name := self._name(link, record)])
        if not keys or keys[0] == key:
            return False
        (original,) = await self._ledger.rows(keys[:1])
        if original and ("missing" in original or "page" not in original):
            return False
        if key not in keys and len(keys) <= MOST_COPIES:
            self._tables.put(OWNERS, name, [*keys, key])
        if original and original["checked"] < began:
            self._ledger.revisit(keys[0], original)
        return True

    async def move(self, link: Link, key: str, earlier: Record | None, record: Record | None) -> None:
        """A page has other content, or none. A copy of what it had may then have to be written."""
        name = self._name(link, earlier) if earlier else None
        if record and self._name(link, record) == name:
            return
        if record:
            self.add(link, key, record)
        elif self._options.dedup == "near":
            self._tables.put(SKETCHES, link.url, None)
        if name and (keys := (await self._tables.get(OWNERS, [name]))[0]) and keys[0] == key:
            self._tables.delete(OWNERS, name)
            for copy, row in zip(keys[1:], await self._ledger.rows(keys[1:]), strict=True):
                if row:
                    self._ledger.revisit(copy, row)
