"""Replace each formula, and the copies that draw it, with its TeX."""

import re

from turbohtml import Element

FORMULA = "x-formula"

_SOURCES = (
    "math, script, img:is(.latex, .math, .math > *, .math > p > *), :is(span, div):is(.math, .arithmatex)"
)
_DRAWINGS = ".MathJax_Preview, .MathJax, .MathJax_Display, .MathJax_CHTML, .MathJax_SVG, .MathJax_SVG_Display"
_WRAPPERS = ".katex, .mwe-math-element, mjx-container"
_DELIMITED = re.compile(r"\\\((.*)\\\)|\\\[(.*)\\\]|\$\$(.*)\$\$|(\\begin\{.*\})", re.DOTALL)
_COMMENT = re.compile(r"(?<!\\)%.*")
_LAYOUTS = {
    "mfrac": r"\frac{{{0}}}{{{1}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    "msup": "{0}^{{{1}}}",
    "msub": "{0}_{{{1}}}",
    "msubsup": "{0}_{{{1}}}^{{{2}}}",
    "mover": r"\overset{{{1}}}{{{0}}}",
    "munder": r"\underset{{{1}}}{{{0}}}",
    "munderover": "{0}_{{{1}}}^{{{2}}}",
}
_MAX_DEPTH = 40


def rewrite_formulas(root: Element) -> None:
    sources = root.select(_SOURCES)
    if any(source.tag == "script" for source in sources):  # MathJax 2 draws a formula beside its source
        sources = root.remove(_DRAWINGS).select(_SOURCES)
    replaced: set[Element] = set()
    for source in sources:
        if source in replaced:
            continue
        tex, is_display = _read(source)
        if not tex:
            continue
        whole = source.closest(_WRAPPERS) or source
        fence = "$$" if is_display else "$"
        formula = Element(FORMULA)
        formula.text = fence + _one_line(tex) + fence
        replaced.update(whole.iter_elements())
        whole.replace_with(Element("div", children=[formula]) if is_display else formula)


def _one_line(tex: str) -> str:
    """A comment would take in all the lines that are joined to it."""
    *lines, last = tex.split("\n")
    return " ".join(" ".join([*(_COMMENT.sub("", line) for line in lines), last]).split())


def _read(source: Element) -> tuple[str, bool]:
    """Return a formula's TeX, and whether it stands on a line of its own."""
    if source.tag == "script":
        return source.text, "display" in (source.attr("type") or "")
    if source.tag == "img":
        return source.attr("alt") or "", False
    if source.tag == "math":
        annotation = source.select_one("annotation[encoding='application/x-tex']")
        tex = annotation.text if annotation else source.attr("alttext") or _from_mathml(source, 0)
        return tex, source.attr("display") == "block"
    # The page leaves its TeX for a script to draw, perhaps after the equation's number.
    last = source.children[-1].text.strip() if source.children else ""
    if match := _DELIMITED.fullmatch(last):
        number = source.select_one(".eqno")
        tag = rf" \tag{{{number.text.strip('()¶# ')}}}" if number else ""
        if number or last == source.text.strip():
            return match[match.lastindex or 0] + tag, match.lastindex != 1
    return "", False


def _from_mathml(element: Element, depth: int) -> str:
    children = [child for child in element.children if isinstance(child, Element)]
    if element.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    if not children or depth > _MAX_DEPTH:
        text = re.sub(r"[{}%#&$_]", r"\\\g<0>", element.text.strip())
        return rf"\text{{{text}}}" if element.tag == "mtext" and text else text
    parts = [_from_mathml(child, depth + 1) for child in children]
    if element.tag in _LAYOUTS and len(parts) == (3 if "{2}" in _LAYOUTS[element.tag] else 2):
        return _LAYOUTS[element.tag].format(*parts)
    if element.tag == "msqrt":
        return r"\sqrt{" + " ".join(parts) + "}"
    if element.tag == "mfenced":
        return f"{element.attr('open', '(')}{', '.join(parts)}{element.attr('close', ')')}"
    if element.tag == "mtable":
        return r"\begin{matrix} " + r" \\ ".join(parts) + r" \end{matrix}"
    return (" & " if element.tag == "mtr" else " ").join(parts)
