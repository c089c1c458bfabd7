"""What the fetches of one host have given, by pattern.

URLs of one *form* have as many segments, and the same names in their query. Each form has a tally, and so has
each value that recurs in it, such as a folder or ``do=edit``. Links that a site makes out of its own URLs
have further tallies, by area. All of it is bounded: what is rarest makes way.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, TypeVar

MOST_FORMS = MOST_AREAS = 160
MOST_VALUES = 48  # of one form
FEW_VALUES = 12  # a place in a form that has had no more is a choice, and not a name
ENOUGH = 9  # points of doubt
POINTS_FOR_A_LEAD, MOST_POINTS = 30, 600
AGREEMENTS = 3
BUSH = 50


class Gain(Enum):
    """What a fetch gave."""

    CONTENT = auto()
    LITTLE = auto()  # a page that the site made up, and that says nothing new
    MARKED = auto()  # the site itself says that it is no content: by noindex, a refusal or its type
    COPY = auto()  # of the page that it is a view of
    NOTHING = auto()  # an error, a redirect, or the same as some other page


@dataclass(slots=True)
class Tally:
    links: int = 0  # that have come due
    fetched: int = 0
    content: int = 0
    leads: int = 0  # pages whose links gave content
    run: int = 0  # fetches in a row that gave neither
    points: float = 0  # of doubt, from those
    referrer: int = 0  # a digest of the last one's
    copies: int = 0
    held: int = 0
    passed: int = 0  # since the last sample

    def add(self, gain: Gain, referrer: int) -> None:
        """Links from one list say little of each other. One that every page has is part of the furniture."""
        is_furniture, self.referrer = referrer != self.referrer, referrer
        self.fetched += 1
        if gain is Gain.CONTENT:
            self.content += 1
            self.run = self.points = 0
            return
        self.run += 1
        if gain is Gain.LITTLE:
            self.points = 0
        elif gain is Gain.MARKED:
            self.points += 3 if is_furniture else 1
        else:
            self.points += 1 if gain is Gain.COPY else 0.75 * is_furniture

    def lead(self) -> None:
        self.leads += 1
        self.run = self.points = 0

    @property
    def is_barren(self) -> bool:
        """Never once it has given content: more may lie anywhere among the rest."""
        return not self.content and self.points >= min(ENOUGH + POINTS_FOR_A_LEAD * self.leads, MOST_POINTS)

    @property
    def is_thriving(self) -> bool:
        return self.run < min(8, self.content + self.leads)

    @property
    def is_bush(self) -> bool:
        """In a chain, few links are ever ahead of the fetches."""
        return self.links - self.fetched >= BUSH

    @property
    def gap(self) -> float:
        """Between samples. It grows with the links, so that samples spread over all of them."""
        is_sure = self.points >= 2 * self.run > 0
        gap = self.links / max(4, math.log2(self.links + 1) - 3) if is_sure else math.sqrt(self.links) / 2
        return max(3, gap)


@dataclass(slots=True)
class Area(Tally):
    depth: int = 0  # of the deepest page that gave something, or that led into it
    trust: int = 0  # pages in a row that were looked at and were new
    unseen: int = 0  # how many more need no look


@dataclass(slots=True)
class Form(Tally):
    values: dict[str, Tally] = field(default_factory=dict)
    variety: dict[str, int] = field(default_factory=dict)  # how many values each place has had
    # By parameter: how many pages were the same with another value or none; -1 once one was not.
    agreed: dict[str, int] = field(default_factory=dict)
    last_agreed: int = 0  # a digest of that page,
    agreed_path: str = ""  # and its path
    can_be_bare: bool = False  # one was the same as its URL without them
    waiting: int = 0  # pages, for their canonical URLs
    false_canonicals: int = 0  # less the true ones
    source: str = ""  # the last fetch's referrer

    def tally_of(self, part: str) -> Tally:
        if (tally := self.values.get(part)) is None:
            place = part.partition("=")[0]
            self.variety[place] = self.variety.get(place, 0) + 1
            tally = with_room(self.values, MOST_VALUES).setdefault(part, Tally())
        return tally

    def is_telling(self, part: str, tally: Tally) -> bool:
        """Whether a value makes a pattern, as ``do=edit`` does, and does not merely name a page."""
        is_common = tally.links >= min(24, max(FEW_VALUES, self.links / 16))
        return is_common or self.variety[part.partition("=")[0]] <= FEW_VALUES

    @property
    def agreeing_names(self) -> list[str]:
        return [name for name, count in self.agreed.items() if count > 0]

    @property
    def idle_names(self) -> list[str]:
        return [name for name, count in self.agreed.items() if count >= AGREEMENTS]


@dataclass(slots=True)
class Evidence:
    settings: str  # a digest of those under which it holds
    forms: dict[str, Form] = field(default_factory=dict)
    areas: dict[str, Area] = field(default_factory=dict)
    first_page: str = ""
    marks_all: bool | None = None  # whether that is noindex
    has_doubt: bool = False  # some fetch gave nothing
    copies: int = 0  # that were found, or that wait for their original
    can_shorten: bool = True  # no URL has failed for lack of a parameter
    held_queues: list[str] = field(default_factory=list)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Evidence:
        forms = {name: Form(**form) for name, form in row["forms"].items()}
        for name, form in forms.items():
            form.values = {part: Tally(**tally) for part, tally in row["forms"][name]["values"].items()}
        areas = {name: Area(**area) for name, area in row["areas"].items()}
        return replace(cls(**row), forms=forms, areas=areas)

    @property
    def size(self) -> int:
        return len(self.areas) + sum(2 + len(form.values) for form in self.forms.values())


T = TypeVar("T", bound=Tally)


def with_room(tallies: dict[str, T], most: int) -> dict[str, T]:
    if len(tallies) >= most:
        for name in sorted(tallies, key=lambda name: tallies[name].links)[: most // 2]:
            del tallies[name]
    return tallies
