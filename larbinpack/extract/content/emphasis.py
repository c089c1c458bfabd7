"""Write emphasis as Markdown where the renderer has needlessly kept its tags.

One bold phrase with an accent or a curly quote in it makes it write all of a page's emphasis as HTML.
"""

import re

_SIGNS = {"strong": "**", "em": "*"}
# Between spaces or these marks, CommonMark is sure to read the signs as emphasis.
_BEFORE, _AFTER = r"""(\["'“‘„«—–/""", r""")\]"'”’“»—–/.,;:!?"""
_CODE = r"`(?<![\\`]`)(`*+).*?`\1"
_OPENING = rf"<(?:(?<!\S<)|(?<=[{_BEFORE}]<)(?=\w++>[^\W_]))(strong|em)>"
_CODE_OR_EMPHASIS = re.compile(rf"{_CODE}|{_OPENING}(?>(.*?)</\2>)(?![^\s{_AFTER}])")


def without_tags(prose: str) -> str:
    return _CODE_OR_EMPHASIS.sub(_with_signs, prose)


def _with_signs(found: re.Match[str]) -> str:
    tag, inner = found[2], found[3]
    if not inner or inner != inner.strip() or inner.endswith("\\") or "*" in inner or f"<{tag}>" in inner:
        return found[0]
    return _SIGNS[tag] + without_tags(inner) + _SIGNS[tag]
