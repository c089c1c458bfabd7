"""A page's main content, as text and as Markdown.

turbohtml parses and renders. The content is found by taking the site's furniture away, not by
picking the best block of prose: picking loses the other sections of a manual and most of a shop page.
"""

import copy
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice

import can_ada
import turbohtml
from turbohtml import Element, Markdown, Node, Text

_HEADINGS = "h1, h2, h3, h4, h5, h6"
_NOT_TEXT = "script, style, template, iframe, noembed, noframes, svg, canvas, audio, video, select, datalist"
_PERMALINK_SIGNS = {"¶", "#", "§", "🔗"}
_DECLARED_FURNITURE = (
    "nav, dialog, noscript, [role=navigation], [role=banner], [role=contentinfo], [role=search], "
    "[role=complementary], [role=dialog], [role=menu], [role=menubar], "
    ":is(header, footer, aside):not(:is(main, article, section, blockquote, figure, [role=main]) *)"
)
_FURNITURE_NAME = re.compile(
    r"(?<![a-z])((main|top|sub|site|page)?(nav(bar|igation|header|footer)?|menu|footer)|sidebar|masthead"
    r"|breadcrumbs?|pagination|pager|cookies?|consent|ads?|advert(isement)?|share|sharing|social|newsletter|subscribe"
    r"|related|recommend(ed|ations?)?|popular|trending|promo|comments|modal|popup)(?![a-z])"
)
_MENU_TAGS = {"div", "ul", "ol", "p", "center", "table", "tr", "td"}
_MIN_PROSE = 200
# Limits on what a hostile page can multiply: each level is read again, and each link repeats the base.
_MAX_LEVELS = 16
_MAX_BASE_LENGTH = 2048
_MARKDOWN = Markdown(tables=Markdown.Tables(cell_blocks="text"))


def check_selector(select: str) -> None:
    """Raise ValueError unless `select` is a CSS selector for elements."""
    try:
        turbohtml.parse("").select(select)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"select must name elements, such as 'main' or 'div.post': {error}") from None


class Content:
    """What `select` matches, or else the main content. The page is parsed once, on first use."""

    def __init__(self, html: str, url: str, select: str | None = None) -> None:
        self._html = html
        self._url = url
        self._select = select

    @cached_property
    def text(self) -> str:
        return self._root.to_text()

    @cached_property
    def markdown(self) -> str:
        base = self._url
        if declared := self._document.select_one("head base[href]"):
            resolved = _absolute(base, declared.attr("href") or "")
            if 0 < len(resolved) <= _MAX_BASE_LENGTH:
                base = resolved
        for selector, attribute in (("a[href]", "href"), ("img", "src")):
            for element in self._root.select(selector):
                target = element.attr(attribute)
                if target is not None and (target := _absolute(base, target)):
                    element.attrs[attribute] = target
                else:
                    element.tag = "span"
        return self._root.to_markdown(_MARKDOWN)

    @cached_property
    def _document(self) -> Node:
        return turbohtml.parse(self._html, positions=False)

    @cached_property
    def _root(self) -> Node:
        root = self._document
        if self._select is None:
            root = _main_content(root.remove(_NOT_TEXT))
        else:
            root = _selected(root, self._select).remove(_NOT_TEXT)
        _tidy(root)
        return root


def _absolute(base: str, target: str) -> str:
    """Return "" for a target that is no use to a reader: broken, a script or inline data."""
    try:
        url: str = (can_ada.parse(base) + target).href
    except (ValueError, TypeError):
        return ""
    return "" if url.startswith(("javascript:", "data:")) else url


def _selected(document: Node, select: str) -> Node:
    """Gather copies of the outermost matches, each as a block of its own."""
    covered: set[Element] = set()
    parts = []
    for match in document.select(select):
        if match not in covered:
            covered.update(match.iter_elements())
            parts.append(Element("div", children=[copy.copy(match)]))
    return Element("div", children=parts)


def _main_content(document: Node) -> Node:
    document.remove(f"button:not(:is({_HEADINGS}) *), textarea")
    landmarks = document.select(":is(main, [role=main]):not([hidden])")[:_MAX_LEVELS]
    landmark = max(filter(_size, landmarks), key=_size, default=None)
    root = landmark or document.select_one("body") or document
    page_title = element.text.strip() if (element := document.select_one("title")) else ""
    title = next((h1 for h1 in root.select("h1")[:_MAX_LEVELS] if _is_title(h1, page_title)), None)
    around_title = set(title.ancestors) if title else set()

    # What holds most of the prose is a wrapper, whatever it is called: "has-sidebar", an unclosed <nav>.
    spine = dict(_spine(root))
    for element in root.select(_DECLARED_FURNITURE):
        if spine.get(element, 0) < 0.9 and not (element.tag == "header" and element in around_title):
            element.decompose()
    stories = [part for part in spine if part.tag == "article" and (title is None or part in around_title)]
    if stories and (title or len(root.select("article")) == 1):
        root = stories[-1]
    elif _prose_size(root) >= _MIN_PROSE:  # on a page that is little but links, they are the content
        _drop_unnamed_menus(root, spine, page_title)
    around_code = {parent for code in root.select("pre") for parent in islice(code.ancestors, _MAX_LEVELS)}
    protected = {*spine, *around_title, *around_code}
    for element in root.select(":is(div, ul, ol, table, td, p, form, aside):is([class], [id]):not(pre *)"):
        if element not in protected and _has_furniture_name(element):
            element.decompose()
    return root


def _has_furniture_name(element: Element) -> bool:
    names = element.attr("class") or ""
    # A section's id comes from its heading, which may well be about menus or cookies.
    if "sect" not in names:
        names += " " + (element.attr("id") or "")
    return _FURNITURE_NAME.search(names.lower()) is not None


def _size(node: Node) -> int:
    text = node.text
    return len(text) - text.count(" ") - text.count("\n") - text.count("\t")


def _prose_size(node: Node) -> int:
    """Count the characters outside links."""
    return max(0, _size(node) - sum(map(_size, node.select("a[href]:not(a a)"))))


def _blocks(node: Node) -> list[Element]:
    return [child for child in node.children if isinstance(child, Element)]


def _spine(root: Node) -> Iterator[tuple[Element, float]]:
    """Yield the elements that hold over half of the prose, outermost first, with their shares."""
    total = _prose_size(root)
    for _ in range(_MAX_LEVELS):
        large = (child for child in _blocks(root) if _size(child) > total / 2)
        size, child = max(((_prose_size(c), c) for c in large), key=lambda pair: pair[0], default=(0, None))
        if child is None or not 0 < total < 2 * size:
            return
        yield child, size / total
        root = child


def _drop_unnamed_menus(root: Node, spine: Collection[Element], page_title: str) -> None:
    """Drop blocks of links that stand beside the prose. From its title on, they are part of it."""
    for parent in (root, *spine):
        for block in _blocks(parent):
            if block in spine:
                continue
            heading = block if block.tag in ("h1", "h2") else block.select_one("h1, h2")
            if heading and (_is_named_in(heading, page_title) or _prose_size(heading) > _size(block) / 2):
                return
            if block.tag in _MENU_TAGS and _is_menu(block):
                block.decompose()


def _is_menu(block: Element) -> bool:
    return len(block.select("a[href]")) > 1 and _prose_size(block) < 0.3 * _size(block)


def _is_title(heading: Element, page_title: str) -> bool:
    """Tell a page's own heading from the site's name, which is a link."""
    return _prose_size(heading) > 0 or _is_named_in(heading, page_title)


def _is_named_in(heading: Element, page_title: str) -> bool:
    text = heading.text.strip()
    return bool(text) and page_title.startswith(text)


def _tidy(root: Node) -> None:
    """Rewrite the markup that the renderers would flatten or run together."""
    for link in root.select('a[href^="#"]'):
        if link.text.strip() in _PERMALINK_SIGNS:
            link.decompose()
    if "\xa0" in root.text:  # Markdown would spell it as an entity
        for node in root.descendants:
            if isinstance(node, Text) and "\xa0" in node.data:
                node.data = node.data.replace("\xa0", " ")
    for block in root.select("pre div"):
        if any("\n" in child.data for child in block.children if isinstance(child, Text)):
            block.tag = "span"  # it brings its own line breaks
    for line_break in root.select("pre br"):
        line_break.replace_with(Text("\n"))
    # A cell of a text table is one line, so a table that holds blocks is read as layout.
    blocks = root.select(f"table :is({_HEADINGS}, pre, table)")
    layout = {block.parent.closest("table") for block in blocks if block.parent}
    layout.update(root.select("table[role=presentation]"))
    parts = root.select("table, caption, thead, tbody, tfoot, tr, th, td")
    for element in [part for part in parts if part.closest("table") in layout] + root.select("center"):
        element.tag = "div"
    # A linked card keeps both its heading and its link if the link moves inside the heading.
    for heading in root.select(f"a[href] :is({_HEADINGS})"):
        if card := heading.closest("a[href]"):
            heading.wrap_children(Element("a", {"href": card.attr("href")}))
            card.tag = "div"
