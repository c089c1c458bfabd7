"""A page as the target of links: the anchors that it has, and whether it is only a notice."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

import frostwork

from larbinpack.extract.markup import tidy

_LONGEST_NOTICE = 200
_PARTS = re.compile(r" [-–—·•»/] |[|:]")
_says_not_found = re.compile(
    r"""(?:(?:oops|whoops|sorry|uh\ oh|error|fehler|erreur|http|404|410)\W*+){0,4}
    (?: 404(?:\ error|\ page)?
      | (?:(?:the|this|that)\ )?(?:requested\ )?(?:(?:page|file|article|post|product|content|document|url)\ )?
        (?:you(?:.re|\ are|\ were)?\ (?:looking\ for|requested)\ )?
        (?:(?:was\ |is\ )?not\ found|(?:can.?t|cannot|could\ not|couldn.t)\ be\ found
          |(?:does\ not|doesn.t)\ exist|no\ longer\ exists)
      | we\ (?:can.?t|cannot|could\ not|couldn.t)\ find\ (?:the|this|that)\ page.{0,30}
      | nothing\ (?:was\ )?found | no\ such\ page
      | (?:die\ )?(?:seite\ )?(?:wurde\ )?nicht\ gefunden | page\ (?:introuvable|non\ trouvée)
      | p[áa]gina\ (?:no\ encontrada|não\ encontrada|non\ trovata|niet\ gevonden)
      | страница\ не\ найдена | 页面(?:不存在|未找到) | ページが見つかりません(?:でした)?
    )(?:\W*+(?:error\ )?404)?\W*+""",
    re.VERBOSE | re.IGNORECASE,
).fullmatch


_says_outage = re.compile(
    r"""(?:(?:oops|sorry|error|http|50[0-4]|the|this|our|we|we.re|are|is|site|website|service|servers?|currently
        |temporarily|briefly|scheduled|planned|undergoing|under|down|closed|offline|for|in|too)\W++){0,7}
    (?: maintenance(?:\ (?:mode|in\ progress))? | unavailable(?:\ for\ scheduled\ maintenance.{0,40})? | busy
      | be\ (?:right\ )?back(?:\ soon|\ shortly)? | .ll\ be\ (?:right\ )?back(?:\ soon|\ shortly)?
      | internal\ server\ error | bad\ gateway | gateway\ time-?out | too\ many\ requests | overloaded
      | database\ error | error\ establishing\ a\ database\ connection | technical\ difficulties
      | wartungs(?:arbeiten|modus) | (?:site\ )?en\ maintenance | (?:sitio\ )?en\ mantenimiento
    )\W*+""",
    re.VERBOSE | re.IGNORECASE,
).fullmatch


class AsTarget(NamedTuple):
    ids: frozenset[str]  # the names that a fragment can point at
    is_not_found: bool  # by its title or its heading
    is_outage: bool
    feeds: list[str]


def read(body: bytes, encoding: str, title: str | None, *, with_ids: bool) -> AsTarget:
    found = _plan(with_ids).extract(body, encoding).to_dict()
    names = [name for name in (title, tidy(found["heading"])) if name and len(name) < _LONGEST_NOTICE]
    parts = [part.strip() for name in names for part in (name, *_PARTS.split(name))]
    # A bare 404 beside other words may be a room, a model or a page number.
    is_not_found = any(
        _says_not_found(part) and (part != "404" or names[0].startswith(part) or part in names)
        for part in parts
    )
    is_outage = any(_says_outage(part.removeprefix("We")) or _says_outage(part) for part in parts)
    return AsTarget(frozenset(found.get("ids", ())), is_not_found, is_outage, found["feeds"])


@cache
def _plan(with_ids: bool) -> frostwork.Page:
    feeds = "link[rel~=alternate i]:is([type*=rss], [type*=atom])::attr(href)"
    plan = frostwork.Page().field_join("heading", "h1 ::text").field_all("feeds", feeds)
    return plan.field_all("ids", "::attr(id), a::attr(name)") if with_ids else plan
