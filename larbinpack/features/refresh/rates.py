"""When a page is worth another request.

A page that changes at the rate λ, and is left alone for a time t, is out of date for about λ·t²/2 of it. So
it is due when that passes a threshold. Its rate is estimated from its own checks, starting from that of its
pattern. A change that a sitemap or a feed has announced does not count, since it needed no guess.
"""

import math
import re
from dataclasses import dataclass, field

from larbinpack.urls.parse import split

STALENESS = 1 / 60  # the threshold, as a share of AGE
PRIOR = 0.5  # changes that an estimate starts with
FIRST_RATE = 0.6  # changes in AGE, where nothing is known
SOLID, PROBES = 24, 6  # checks of a pattern that are enough to plan by; and how many a run makes toward that
MOST_PATTERNS, MOST_CHECKS = 40, 2000
_NUMBER = re.compile(r"\b\d+\b")


@dataclass(slots=True)
class Rate:
    changes: float = 0.0
    span: float = 0.0  # seconds in which they were looked for
    checks: int = 0

    def add(self, seconds: float, has_changed: bool, most_checks: int = MOST_CHECKS) -> None:
        """A change came halfway, on average, and a check cannot see a second one."""
        if self.checks >= most_checks:  # habits change
            self.changes, self.span, self.checks = self.changes / 2, self.span / 2, self.checks // 2
        self.changes += has_changed
        self.span += seconds / 2 if has_changed else seconds
        self.checks += 1

    def given(self, expected: float) -> float:
        return (self.changes + PRIOR) / (self.span + PRIOR / expected)


@dataclass(slots=True)
class Rates:
    """Of one host's patterns."""

    by_pattern: dict[str, Rate] = field(default_factory=dict)

    def of(self, url: str) -> Rate:
        path, _, query = split(url)[1].partition("?")
        first, *rest = path.strip("/").split("/")
        pattern = f"{_NUMBER.sub('0', first) if rest else ''} {path.count('/')} {bool(query)}"
        if pattern not in self.by_pattern and len(self.by_pattern) >= MOST_PATTERNS:
            pattern = ""
        return self.by_pattern.setdefault(pattern, Rate())


def next_look(due: float, checked: float, at: float, pattern: Rate, age: float) -> float:
    """While little is known of its pattern, a page is planned anew at growing gaps. That takes no request."""
    return due if pattern.checks >= SOLID else min(due, max(at + (at - checked) / 2, checked + age / 100))


def interval(page: Rate, pattern: Rate, age: float) -> float:
    """The seconds from one check to the next, if AGE allows so many."""
    return math.sqrt(2 * STALENESS * age / page.given(pattern.given(FIRST_RATE / age))) if age else 0.0
