"""A page is gone only if its site is not.

A page that has vanished goes to the very end of its host's queue, and is judged when it comes again, with no
further request. By then the host's other checks are in. If ten have vanished, a fair sample of its pages is
checked first.
"""

from dataclasses import replace

from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason, SessionEnded
from larbinpack.features.refresh.ledger import Habits, Ledger, link_of
from larbinpack.fetch.session import Session
from larbinpack.job.link import VANISHED, Link
from larbinpack.job.outcomes import Failed, Later
from larbinpack.job.timing import now
from larbinpack.stores.tables import Missing, Tracked

LAST = -1000  # as a priority
MANY = 10
DAY, LEAST_WAIT = 86400, 6 * 3600


def vanish(key: str, row: Tracked, habits: Habits, missing: Missing) -> Later:
    if habits.round != missing["round"]:
        habits.round, habits.vanished, habits.is_sampled = missing["round"], 0, False
    is_counted = "missing" in row and row["missing"]["round"] == missing["round"]
    is_meant = row["page"].get("noindex") or "reservation" in missing  # by our settings, or by the site
    if not (is_counted or is_meant):
        habits.vanished += 1
    habits.count_in(key)
    row["missing"], row["is_queued"], row["checked"] = missing, True, now()
    link = link_of(row)
    return Later(replace(link, flags=link.flags | VANISHED), priority=LAST)


async def doubt(visit: Visit, ledger: Ledger, session: Session, began: float) -> Later | Failed | None:
    """None if the page is gone."""
    link: Link = visit.link
    if (habits := await ledger.habits(link.host)).vanished < MANY:
        return None
    keys, is_sampled, habits.is_sampled = habits.sample[:], habits.is_sampled, True
    sample = [(key, row) for key, row in zip(keys, await ledger.rows(keys), strict=True) if row]
    if not is_sampled and [key for key, row in sample if row["checked"] < began and ledger.revisit(key, row)]:
        return Later(link, priority=LAST)
    if 2 * sum("missing" in row or "page" not in row for _, row in sample) <= len(sample):
        return None
    habits, why = await ledger.habits(link.host), f"most pages of {link.host} have vanished"
    link.flags &= ~VANISHED  # the next run asks again
    if session.is_logged_in(link.url, link.seed):
        raise SessionEnded(why)
    since = habits.wiped_at = habits.wiped_at or now()
    if now() // DAY > since // DAY and now() > since + LEAST_WAIT:
        return None
    error = FetchError(Reason.VANISHED, f"{why}; they are gone if that holds on a later day", is_left=True)
    return Failed(error, replace(link, rounds=1, due=now() + LEAST_WAIT))
