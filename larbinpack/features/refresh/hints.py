"""What sitemaps, feeds and links tell of pages that are known already.

Each sitemap's last listing is kept, and the pages that it has dated anew or dropped are queued. How often
that proves true is learnt for each host. Of one that keeps lying, only a few hints are followed.
"""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.visit import Visit
from larbinpack.extract.sitemaps import Sitemap
from larbinpack.features.refresh.ledger import Habits, Ledger
from larbinpack.job.job import Job
from larbinpack.job.kinds import SITEMAP
from larbinpack.job.link import HINTED, PRIVATE, Link
from larbinpack.job.timing import now
from larbinpack.stores.tables import LISTINGS
from larbinpack.urls.parse import Base, host_of, split

SLICE = 500
WEIGHT, LEAST_TRUTH, TESTED = 0.1, 0.15, 25  # of a liar's hints, one in so many is followed
DAY_ENDS = 36 * 3600  # after it has begun in UTC, in the last time zone
MOST_FEEDS = 5


def is_believed(habits: Habits) -> bool:
    habits.doubted += (is_liar := habits.truth < LEAST_TRUTH)
    return not is_liar or habits.doubted % TESTED == 0


def learn(habits: Habits, *, was_true: bool) -> None:
    habits.truth += WEIGHT * (was_true - habits.truth)


class Hints:
    def __init__(self, job: Job, ledger: Ledger, follower: Follower) -> None:
        self._tables, self._ledger, self._follower = job.tables, ledger, follower
        self._reads_feeds = job.options.refresh is not None and job.options.scope != "seeds"

    def follow_feeds(self, visit: Visit) -> None:
        """Those that a seed's page names."""
        link, document = visit.link, visit.document
        for url in filter(None, map(document.base.resolve, document.feeds[:MOST_FEEDS] * self._reads_feeds)):
            verdict = self._follower.filter.judge(url, link.owner)
            if host_of(split(url)[0]) == link.host or not isinstance(verdict, Refusal):
                flags = SITEMAP.flags | link.flags & PRIVATE
                self._follower.offer(Link(url, 0, 0, link.url, *link.owner, flags), AFTER_LINKS)

    async def take_listing(self, link: Link, sitemap: Sitemap, began: float) -> None:
        ledger, base, name = self._ledger, Base(link.url), self._ledger.key_of(link.url)
        earlier = (await self._tables.get(LISTINGS, [name]))[0] or {}
        listing = {href: sitemap.dates.get(href, "") for href in sitemap.pages}
        if sitemap.problems:  # what is missing of it was not dropped
            listing = earlier | listing
        hrefs = [href for href, date in listing.items() if earlier.get(href) != date]
        hrefs += [] if sitemap.is_feed else [href for href in earlier if href not in listing]
        for at in range(0, len(hrefs), SLICE):
            keys = {
                ledger.key_of(url): href for href in hrefs[at : at + SLICE] if (url := base.resolve(href))
            }
            for (key, href), row in zip(keys.items(), await ledger.rows(list(keys)), strict=True):
                if not row or row["checked"] >= began:
                    continue
                date, moment = listing.get(href), _moment(listing.get(href, ""))
                is_day = date is not None and len(date) == len("2000-01-01")
                if date is None or "page" not in row:
                    ledger.revisit(key, row)
                elif href in earlier or moment + DAY_ENDS * is_day > row["checked"]:
                    if is_day and moment + DAY_ENDS > now():  # it may change again under the same date
                        row["is_unsettled"] = True
                    ledger.revisit(key, row, HINTED)
        if listing != earlier:
            self._tables.put(LISTINGS, name, listing)

    async def take_links(self, visit: Visit, began: float) -> None:
        """A page with other links than before may link to one that is back."""
        origin, resolve = split(visit.link.url)[0], visit.document.base.resolve
        urls = [url for url in map(resolve, set(visit.document.hrefs)) if url and url.startswith(origin)]
        keys = list(set(map(self._ledger.key_of, urls)))
        for key, row in zip(keys, await self._ledger.rows(keys), strict=True):
            if row and row.get("misses") and row["checked"] < began:
                self._ledger.revisit(key, row)


def _moment(date: str) -> float:
    """Sitemaps and Atom have ISO 8601, and RSS has the dates of e-mail."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return (found if (found := parse(date)).tzinfo else found.replace(tzinfo=UTC)).timestamp()
    return 0.0
