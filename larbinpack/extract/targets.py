"""A page as the target of links: the anchors that it has, and whether it only says "not found"."""

import re
from functools import cache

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


def read(body: bytes, encoding: str, title: str | None) -> tuple[frozenset[str], bool]:
    """The names that a fragment can point at, and whether the title or the heading says "not found"."""
    found = _plan().extract(body, encoding).to_dict()
    names = [name for name in (title, tidy(found["heading"])) if name and len(name) < _LONGEST_NOTICE]
    parts = [part.strip() for name in names for part in (name, *_PARTS.split(name))]
    # A bare 404 beside other words may be a room, a model or a page number.
    is_not_found = any(
        _says_not_found(part) and (part != "404" or names[0].startswith(part) or part in names)
        for part in parts
    )
    return frozenset(found["ids"]), is_not_found


@cache
def _plan() -> frostwork.Page:
    return frostwork.Page().field_all("ids", "::attr(id), a::attr(name)").field_join("heading", "h1 ::text")
