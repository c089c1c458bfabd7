"""Where a page's file lies in a folder of Markdown. That follows from its URL alone.

A part of a path keeps its own name if no other part can have that name on any disk. Otherwise it gets a mark:
``~`` and a digest of the part as it is written in the URL.
"""

import re
import unicodedata
from urllib.parse import quote, unquote

from larbinpack.outputs.names import legal, mark_of
from larbinpack.urls.parse import split

SUFFIX, INDEX = ".md", "index"
LONGEST_NAME, LONGEST_PATH = 100, 200  # bytes; Windows allows 260 with the folder's own path
_UNWANTED = re.compile(r"[^\w.,+=@()-]+|\A\.")


def path_of(url: str) -> list[str]:
    origin, target = split(url)
    path, rest = re.match(r"([^?#]*)(.*)", target, re.DOTALL).groups()  # type: ignore[union-attr]
    *folders, file = path.split("/")[1:]
    host = origin.partition("//")[2]
    is_plain = re.fullmatch(r"[a-z\d.-]+(:\d+)?", host) and len(host) <= LONGEST_NAME
    top = legal(host.replace(":", "_")) if is_plain else _marked(host, host)
    if rest or file == INDEX:
        leaf = _marked((file or INDEX) + rest, file + rest)
    else:
        leaf = _name(file) if file else INDEX
    parts = [top, *(_marked(each, each) if each.endswith(SUFFIX) else _name(each) for each in folders), leaf]
    if len("/".join(parts).encode()) > LONGEST_PATH:
        parts = [top, _marked(file or INDEX, target)]
    return [*parts[:-1], parts[-1] + SUFFIX]


def other_name(name: str, url: str) -> str:
    """For when the first is taken: by the user's own file, or by the same address under https."""
    return f"{name.removesuffix(SUFFIX)}~{mark_of(url)[:10]}{SUFFIX}"


def _name(part: str) -> str:
    name = unquote(part)
    is_own = (
        name
        and quote(name, safe=",+=@()") == part
        and name == legal(name) == unicodedata.normalize("NFKC", name).casefold()
        and not _UNWANTED.search(name)
        and len(name.encode()) <= LONGEST_NAME
    )
    return name if is_own else _marked(part, part)


def _marked(words: str, part: str) -> str:
    stem = _UNWANTED.sub("_", unicodedata.normalize("NFC", unquote(words))).encode()[: LONGEST_NAME - 20]
    return legal(f"{stem.decode(errors='ignore')}~{mark_of(part)[:10]}")
