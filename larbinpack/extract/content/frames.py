"""Tell a page that is only the frame of an application: menus and a footer round an empty place."""

import copy

from turbohtml import Document

from larbinpack.extract.sparse import MOUNT_POINT, is_only_a_notice

_EMPTY_PLACE = f"div[id]:empty{MOUNT_POINT}"
_FRAME = (
    ":is(header, footer, nav):not(:has(h1, main, article)), script, style, template, svg, "
    "[hidden], [style*='display:none'], [style*='display: none'], a[href^='#']"
)


def is_only_a_frame(document: Document) -> bool:
    place = document.select_one(_EMPTY_PLACE)
    if place is None or (body := place.closest("body")) is None:
        return False
    rest = copy.copy(body).remove(_FRAME)
    fallback = [text for each in rest.select("noscript") for text in each.extract().stripped_strings]
    if rest.text.strip() or rest.select_one("img") or not rest.select_one(_EMPTY_PLACE):
        return False
    return is_only_a_notice(" ".join(fallback))
