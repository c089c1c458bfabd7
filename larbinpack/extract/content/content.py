"""The steps from a page to its text, each taken once and only when needed."""

from __future__ import annotations

import copy
from functools import cached_property
from itertools import islice
from urllib.parse import quote

import turbohtml
from turbohtml import Document, Element, Text

from larbinpack.extract.chunks import name_of
from larbinpack.extract.content.blocks import take_out
from larbinpack.extract.content.document import flatten, parse, settle
from larbinpack.extract.content.frames import is_only_a_frame
from larbinpack.extract.content.manuals import content_of_manual
from larbinpack.extract.content.render import base_of, to_markdown, to_text
from larbinpack.extract.content.tidy import HEADINGS, tidy
from larbinpack.extract.steps import Steps, finish

ANCHOR = "data-larbin-anchor"


def check_selector(select: str) -> None:
    """Raise ValueError unless `select` is a CSS selector for elements."""
    try:
        turbohtml.parse("").select(select)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{select!r} must be a CSS selector for elements, such as 'main' or 'div.post': {error}"
        ) from None


class Content:
    """What `select` matches, or else the main content, less what `exclude` matches."""

    def __init__(
        self,
        html: str,
        url: str,
        select: str | None = None,
        exclude: str | None = None,
        *,
        xhtml: bool = False,
        with_anchors: bool = False,
    ) -> None:
        self._html = html
        self._url = url
        self._select = select
        self._exclude = exclude
        self._xhtml = xhtml
        self._with_anchors = with_anchors

    @cached_property
    def text(self) -> str:
        return to_text(copy.copy(self._root))

    @cached_property
    def markdown(self) -> str:
        """It is made from the tree itself, so ask for `text` first."""
        base = base_of(self._document, self._url)
        return to_markdown(self._root, base)

    @property
    def anchors(self) -> dict[str, list[str]]:
        """By name, for each heading in turn: the fragment that leads to it, or else ""."""
        anchors: dict[str, list[str]] = {}
        for heading in self._root.iter_elements(HEADINGS):
            anchors.setdefault(name_of(heading.text), []).append(
                quote(heading.attr(ANCHOR) or "", "/:@!$&'()*+,;=")
            )
        return anchors

    @property
    def matched(self) -> bool:
        """False if `select` matched nothing."""
        return self._select is None or bool(self._matches)

    @cached_property
    def is_shell(self) -> bool:
        """Its content is for a script to bring."""
        return self._select is None and is_only_a_frame(self._document)

    @cached_property
    def source(self) -> Document:
        """The page as it was sent, until anything else is asked for."""
        return parse(self._html, self._xhtml)

    @cached_property
    def _document(self) -> Document:
        return settle(self.source)

    @cached_property
    def _matches(self) -> list[Element]:
        return self._document.select(self._select) if self._select else []

    def find(self) -> Steps[None]:
        """Find the content in steps. Otherwise it is found at once, when it is first needed."""
        self._root = yield from self._find_root()

    @cached_property
    def _root(self) -> Element:
        return finish(self._find_root())

    def _find_root(self) -> Steps[Element]:
        if self._with_anchors:
            for heading in self._document.iter_elements(HEADINGS):
                heading.attrs[ANCHOR] = _anchor_of(heading)
        if self.is_shell:
            return Element("div")
        # Both selectors see the whole page, before anything is taken from it.
        matches = self._matches
        excluded = self._document.select(self._exclude) if self._exclude else []
        covered: set[Element] = set()
        for element in _outermost(excluded, covered):
            take_out(element)
        if self._select is not None:
            parts = [Element("div", children=[copy.copy(match)]) for match in _outermost(matches, covered)]
            root = Element("div", children=parts)
            flatten(root)
        elif manual := content_of_manual(self._document):
            root = manual
        else:
            from larbinpack.extract.content.selection import main_content  # NumPy takes long to import

            root = yield from main_content(self._document, is_whole=not excluded)
        yield
        tidy(root)
        return root


def _anchor_of(heading: Element) -> str:
    """It is on the heading, in it, just before it, or on the section that it opens."""
    near, before = [heading, *islice(heading.iter_elements(), 8)], heading.previous_sibling
    if isinstance(before, Text) and before.data.isspace():
        before = before.previous_sibling
    if before is None or not before.text.strip():
        section = heading.closest("section, [class*=sect]")
        if section is not None and next(section.iter_elements(HEADINGS)) == heading:
            near.insert(1, section)
        near += [before] if isinstance(before, Element) else []
    names = (each.attr("id") or (each.attr("name") if each.tag == "a" else None) for each in near)
    return next(filter(None, names), "")


def _outermost(elements: list[Element], covered: set[Element]) -> list[Element]:
    """Skip the elements that are in `covered`, and add to it all that the others hold."""
    outermost = []
    for element in elements:
        if element not in covered:
            covered.update(element.iter_elements(include_self=True))
            outermost.append(element)
    return outermost
