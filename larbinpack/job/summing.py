"""Sum a job up from its record of gaps and its queues: whether it is complete, and if not, what to do."""

from collections import Counter
from itertools import islice

from larbinpack.errors import Reason
from larbinpack.frontier.shard import Queue, home_of
from larbinpack.job.gaps import SKIPPED
from larbinpack.stores.base import Store
from larbinpack.stores.tables import Tally
from larbinpack.summary import Summary

INCOMPLETE = 3  # the exit code
HOSTS_NAMED = 10
PATTERNS_NAMED = 5
KEPT = (Queue.FAILED.name.lower(), Queue.HELD.name.lower())
SESSION_ENDED = "session_ended"
# Why a crawl may close against its user's will. Any other reason is a limit, or a CloseSpider of theirs.
MISHAPS = {
    "shutdown": "it was stopped (shutdown)",
    "cancelled": "it was stopped (cancelled)",
    "memusage_exceeded": "it passed MEMUSAGE_LIMIT_MB",
    "network_down": "the network is down",
    SESSION_ENDED: "the session has ended",
}
# Gaps that a user would not guess, so the summary names some.
_NOTES = {
    Reason.PARTIAL: "{} could be read only in part",
    Reason.NOFOLLOW: "{} stood on pages that say nofollow",
    Reason.ACTS: "{} would act in your name",
    Reason.RESERVED: "{} may not be used for this purpose",
    Reason.NOINDEX: "{} said noindex",
}


def summary_of(store: Store, totals: Tally, reason: str, *, pages: int, was_finished: bool) -> Summary:
    """After the last commit. ``reason`` is why the crawl closed."""
    queued = sum((lengths := store.lengths())[: Queue.FAILED])
    is_at_limit = reason != "finished" and reason not in MISHAPS
    left, failed, skipped = by_kind(totals, 0 if is_at_limit else queued)
    if queued and is_at_limit:
        skipped["at_limit"] = queued
    go_on = (
        f"To go on with the job in {store.place}, run the same command again."
        if store.durable
        else "With -s JOBDIR=job, a crawl can go on where it left off."
    )
    if left:
        why = MISHAPS.get(reason) if queued else None
        why = f"as {why}" if why else "on hosts that were set aside" if queued else "after temporary failures"
        advice = "Log in again, and renew the cookies or the header. " * (reason == SESSION_ENDED)
        can_go_on = queued or lengths[Queue.FAILED] or not store.durable
        advice += go_on if can_go_on else "Their errbacks were called."
        headline = f"The crawl is not complete: {_urls(sum(left.values()))} left {why}. {advice}"
    elif is_at_limit:
        headline = f"The crawl has stopped at its limit ({reason}), with {_urls(queued)} queued. {go_on}"
    elif reason != "finished":
        headline = f"The crawl has stopped with nothing queued: {MISHAPS[reason]}. {go_on}"
    else:
        but = f", but for {_urls(sum(failed.values()))} that failed" if failed else ""
        headline = f"The crawl is complete{but}" + (
            f": the job in {store.place} is already finished." if was_finished else "."
        )
    set_aside = _hosts_set_aside(store) if queued and reason == "finished" else []
    is_complete = reason == "finished" and not left
    held = dict(islice(totals["held"].items(), PATTERNS_NAMED))
    return Summary(is_complete, headline, pages, left, failed, skipped, set_aside, notes_on(totals), held)


def by_kind(totals: Tally, queued: int) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """What is left, what has failed and what was skipped."""
    failed = dict(Counter(totals["failures"]) - Counter(totals["left"]))
    return totals["left"] | ({"queued": queued} if queued else {}), failed, dict(totals["skipped"])


def _hosts_set_aside(store: Store) -> list[str]:
    aside = (
        f"{home_of(host_queue)}: {clock.aside}"
        for host_queue, clock in store.host_queues()
        if clock and clock.aside and clock.aside not in KEPT and next(store.entries(host_queue), None)
    )
    return list(islice(aside, HOSTS_NAMED))


def notes_on(totals: Tally) -> list[str]:
    counts, notes = totals["failures"] | totals["skipped"], []
    for reason, words in _NOTES.items():
        if count := counts.get(reason):
            undo = f" To have them, {SKIPPED[reason]}." if reason in SKIPPED else ""
            examples = " ".join(totals["examples"].get(reason, ()))
            notes.append(f"{words.format(_urls(count))}, such as {examples} ({reason}).{undo}")
    if count := counts.get(Reason.BARREN):
        notes.append(f"{_urls(count)} seemed to add nothing. To have them, add pages=all or prefer=PATTERN.")
        for pattern, (count, url) in islice(totals["held"].items(), PATTERNS_NAMED):
            notes.append(f"Held back {count:,} of {pattern}, such as {url}")
    return notes


def _urls(count: int) -> str:
    return f"{count:,} URL{'' if count == 1 else 's'}"
