"""The settings that decide what is followed and written, and how they have changed since the last run.

Each run stores its rules. Once they have ever changed, links are judged again as they come due, and when one
allows more, the links that were skipped are.
"""

from __future__ import annotations

import logging
import math
from typing import Any

from larbinpack.job.job import Job
from larbinpack.options import Options
from larbinpack.stores.migration import rules_in
from larbinpack.stores.tables import (
    CHANGED_RULES,
    LISTS_SKIPPED,
    MUST_RECONSIDER,
    MUST_WRITE_MORE,
    READING,
    RULES,
    WIDENED_RULES,
)

logger = logging.getLogger("larbinpack")

_NUMBERS = ("max_pages", "max_host_pages", "depth_in_site", "max_repeats")
_PLAIN_RULES = (*_NUMBERS, "scope", "specific", "images", "any_type", "nofollow", "pages")
_SCOPES = ["seeds", "site", "domain", "web"]
_BUDGETS = ("LARBIN_MAX_PAGES", "LARBIN_MAX_HOST_PAGES")  # what they hold back stays in the job
_LIMITS = ("LARBIN_DEPTH_IN_SITE", "LARBIN_MAX_REPEATS", "DEPTH_LIMIT", "URLLENGTH_LIMIT")
_REFUSING = ("LARBIN_ALLOW", "LARBIN_DENY")
_REFUSING_LISTS = ("LARBIN_FORBIDDEN_EXTENSIONS", "LARBIN_IGNORED_PARAMS", "LARBIN_PURPOSE")

_OF_WRITING = {"LARBIN_PAGES", "LARBIN_PREFER", "LARBIN_PURPOSE"}
# What these keep out is not listed among the skipped links, so it cannot be taken up from there.
_UNLISTED = {"LARBIN_SCOPE", "LARBIN_IGNORED_PARAMS", "LARBIN_IMAGES", "LARBIN_ASSETS"}


def rules_of(options: Options) -> dict[str, Any]:
    """What decides which links are followed, in the form that settings take."""
    return {
        **{f"LARBIN_{name.upper()}": getattr(options, name) for name in _PLAIN_RULES},
        "LARBIN_ALLOW": options.allow and options.allow.pattern,
        "LARBIN_DENY": options.deny and options.deny.pattern,
        "LARBIN_PURPOSE": sorted(options.purpose),
        "LARBIN_PREFER": options.prefer and options.prefer.pattern,
        "LARBIN_ALLOW_ACTIONS": options.allow_actions and options.allow_actions.pattern,
        "LARBIN_FORBIDDEN_EXTENSIONS": list(options.forbidden_extensions),
        "LARBIN_IGNORED_PARAMS": list(options.ignored_params),
        "LARBIN_DOCUMENTS": list(options.documents),
        "LARBIN_ASSETS": options.assets,
        "DEPTH_LIMIT": options.scrapy.depth_limit,
        "URLLENGTH_LIMIT": options.scrapy.max_url_length,
    }


def reading_of(options: Options) -> dict[str, Any]:
    """What decides what is written of a page."""
    names = (
        "select",
        "exclude",
        "extract",
        "render",
        "wait_for",
        *["chunk_size"] * ("chunks" in options.fields),
    )
    return {"LARBIN_FIELDS": list(options.fields)} | {
        f"LARBIN_{n.upper()}": getattr(options, n) for n in names
    }


class RuleChanges:
    """Logs how this run's settings differ from the last one's, and remembers that they ever have."""

    def __init__(self, job: Job) -> None:
        options, tables = job.options, job.tables
        store, rules, reading = tables.store, rules_of(options), reading_of(options)
        self.earlier = earlier = rules_in(store) | (store.value(READING) or {})
        changes = {
            name: value for name, value in (rules | reading).items() if earlier.get(name, value) != value
        }
        for name, value in changes.items():
            logger.info("Unlike in the job's last run, %s", _in_words(name, earlier[name], value))
        changed = sorted({*(store.value(CHANGED_RULES) or ()), *(changes.keys() & rules.keys())})
        wider = {
            name for name in changes.keys() & rules.keys() if _is_wider(name, earlier[name], rules[name])
        }
        if wider & _OF_WRITING:
            tables.put_value(MUST_WRITE_MORE, True)
        if wider := wider - _OF_WRITING:
            tables.put_value(MUST_RECONSIDER, True)
        has_list = store.value(LISTS_SKIPPED) if earlier else True
        tables.put_value(LISTS_SKIPPED, bool(has_list and job.history.is_kept))
        widened = sorted({*(store.value(WIDENED_RULES) or ()), *(wider & _UNLISTED if has_list else wider)})
        self.any_ever, self.of_scope = bool(changed), "LARBIN_SCOPE" in changed
        for value, row in ((RULES, rules), (READING, reading)):
            tables.put_value(value, row)
        tables.put_value(CHANGED_RULES, changed)
        tables.put_value(WIDENED_RULES, widened)
        if widened and options.refresh is None:
            job.remarks.append(
                f"{', '.join(widened)} came to allow more, but earlier pages were not read"
                " again for their links: for that, add refresh=0"
            )


def _in_words(name: str, old: Any, new: Any) -> str:
    if isinstance(old, list) and isinstance(new, list) and set(old) != set(new):
        parts = {
            "adds": [each for each in new if each not in old],
            "drops": [each for each in old if each not in new],
        }
        return f"{name} " + " and ".join(
            f"{verb} {' '.join(words)}" for verb, words in parts.items() if words
        )
    return f"{name} is {'unset' if new is None else repr(new)}, not {'unset' if old is None else repr(old)}"


def _is_wider(name: str, old: Any, new: Any) -> bool:
    """Whether a page that was read under the old value may have links that count under the new."""
    if name == "LARBIN_SCOPE":
        return _SCOPES.index(new) > _SCOPES.index(old)
    if name in ("LARBIN_NOFOLLOW", "LARBIN_PAGES"):
        return new in ("ignore", "all")
    if name in _LIMITS:
        return bool((new or math.inf) > (old or math.inf))
    if name in _REFUSING:  # a pattern that was only extended is no wider
        return bool(old) and not (name == "LARBIN_DENY" and old in (new or "").split("|"))
    if name in _REFUSING_LISTS:
        return not set(old) <= set(new)
    return name not in _BUDGETS and bool(new)
