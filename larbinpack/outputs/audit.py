"""The link audit's report: a row for each page and target that is not simply fine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from larbinpack.errors import Reason
from larbinpack.outputs.chains import Chains, Ending
from larbinpack.stores.tables import LINKS

COLUMNS = ("page", "target", "kind", "text", "verdict", "status", "reason", "redirects", "final_url")
# These say something about us, or about the moment, and nothing about the link.
NOT_CHECKED = {
    Reason.FORBIDDEN_ROBOTS,
    Reason.ROBOTS_UNAVAILABLE,
    Reason.PRIVATE_ADDRESS,
    Reason.SET_ASIDE,
    Reason.IGNORED,
}
ANSWERED = {None, Reason.BAD_TYPE, Reason.DUPLICATE, Reason.TOO_BIG, Reason.CODE_ERROR}
TOO_MANY_REQUESTS = 429


def audit_rows(chains: Chains) -> Iterator[Sequence[Any]]:
    yield COLUMNS
    for page, targets in chains.store.rows(LINKS):
        for target, (text, kind, is_url) in targets.items():
            if not is_url:
                yield page, target, kind, text, "broken", None, "not a valid URL", None, None
                continue
            ending = chains.follow(target, checks=True)
            verdict, reason = _judge(chains, ending)
            if verdict:
                redirects = " ".join(f"{status} {url}" for status, url in ending.hops)
                yield (
                    page,
                    target,
                    kind,
                    text,
                    verdict,
                    ending.record.get("status"),
                    reason,
                    redirects,
                    ending.url,
                )


def _judge(chains: Chains, ending: Ending) -> tuple[str | None, str]:
    record = ending.record
    if not record:
        return "not checked", chains.why_waiting(ending.url) or "the crawl stopped first"
    reason = record.get("reason")
    if reason in ANSWERED:
        return "redirected" if ending.hops else None, ""
    is_unknown = reason in NOT_CHECKED or record.get("status") == TOO_MANY_REQUESTS
    return "not checked" if is_unknown else "broken", f"{reason}: {record['detail']}"
