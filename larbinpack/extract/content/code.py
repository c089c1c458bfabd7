"""Reduce highlighted code to its lines and its language."""

import re
from itertools import islice

from turbohtml import Element, Text

_GUTTERS = (
    ".linenos, .lineno, .linenodiv, .line-number, .line-numbers-rows, .linenumber, .linenumbers, "
    ".pre-numbering, .gutter, .rouge-gutter, .hljs-ln-numbers, .blob-num, .crayon-nums, .lnt, .ln, "
    ".react-syntax-highlighter-line-number"
)
_LANGUAGE_CLASS = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode )([\w+#.-]+)"
)
_LANGUAGE = re.compile(r"[\w+#.-]{1,30}")
_NO_LANGUAGE = {
    "default",
    "none",
    "plain",
    "plaintext",
    "text",
    "nohighlight",
    "undefined",
    "wrapper",
    "container",
}
_LINE_TAGS = {"div", "p", "li", "tr"}
_WRAPPER_LEVELS = 8


def rewrite_code(root: Element) -> None:
    blocks = list(root.iter_elements("pre"))
    done: set[Element] = set()
    for block in blocks:
        if block in done:
            continue
        done.update(block.iter_elements("pre"))
        if _is_gutter(block):
            (block.closest("td") or block).extract()
            continue
        language = _language(block)
        code = Element("code", {"class": f"language-{language}"} if language else {})
        code.text = _lines(block)
        block.replace_with(Element("pre", children=[code]))
    for signature in root.select("dt.sig, dt:has(> .sig-name, > .descname)"):
        code = Element("code")
        code.text = " ".join(signature.remove(".viewcode-link, .viewcode-back").text.split())
        signature.clear()
        signature.append(code)


def _is_gutter(block: Element) -> bool:
    """Tell the line numbers that stand in a table cell beside the code."""
    cell = block.closest("td")
    if cell is None or not cell.matches("td:first-child:not(:last-child)"):
        return False
    numbers = list(block.stripped_strings)
    is_named = cell.matches(_GUTTERS) or block.select_one(_GUTTERS) is not None
    return is_named and all(word.isdigit() for text in numbers for word in text.split())


def _language(block: Element) -> str:
    """It is named on the code, on the block, or on a wrapper."""
    wrappers = islice(block.ancestors, _WRAPPER_LEVELS)
    for element in (block.select_one("code"), block, *wrappers):
        if not isinstance(element, Element):
            continue
        if element.tag in ("section", "article", "main", "body"):
            break  # further out, "lang-en" is the language of the prose
        named = _LANGUAGE_CLASS.search(element.attr("class") or "")
        language = element.attr("data-language") or element.attr("data-lang") or (named[1] if named else "")
        if _LANGUAGE.fullmatch(language):
            return "" if language in _NO_LANGUAGE else language
    return ""


def _lines(block: Element) -> str:
    for gutter in block.select(_GUTTERS):
        if not gutter.text.strip("0123456789 \t\n\xa0"):
            gutter.extract()
    block.remove("button")
    for element in list(block.iter_elements(("br", "sup", *_LINE_TAGS))):
        if element.tag == "br":
            element.replace_with(Text("\n"))
        elif element.tag == "sup":
            element.insert_before(Text("^"))
        elif not _ends_line(element):
            element.append(Text("\n"))
    return block.text.replace("\xa0", " ").rstrip("\n")


def _ends_line(line: Element) -> bool:
    """An element for each line needs a line break after it, unless the page supplies one."""
    following = line.next_sibling
    if isinstance(following, Text) and following.data.startswith("\n"):
        return True
    return line.select_one("br, div, p, li, tr") is not None or line.text.endswith("\n")
