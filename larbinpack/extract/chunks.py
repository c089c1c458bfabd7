"""Cut Markdown into pieces that can stand alone.

Each heading begins a new piece. A block that fits is never cut. A longer one is cut between its lines, then
its sentences, then its words, and each piece of code or of a table gets the fence or the header row again.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypedDict

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*?)(?:[ \t]+#+)?[ \t]*")
_FENCE = re.compile(r"([ >]*+)(?:(?:[-*+]|\d+[.)]) +)?(`{3,}(?=[^`]*\Z)|~{3,})")
_RULE_OF_TABLE = re.compile(r"[ >]*\|[ :|-]*-[ :|-]*")
_LINK = re.compile(r"!?\[((?:\\.|[^\[\]\\])*+)\]\((?:\\.|[^()\\]|\([^()]*\))*+\)")
_MARKS = re.compile(
    r"\\([^\w\s]|_)|`+([^`\n]*)`+|(?<![\w*])\*{1,3}(?=\S)|(?<=\S)\*{1,3}(?![\w*])|~~|</?(?:u|su[bp])>"
)
_CUTS = [re.compile(cut) for cut in (r"(?<=\n)", r"(?<=[.!?] )|(?<=[。！？])", r"(?<= )")]


class Chunk(TypedDict):
    text: str
    headings: list[str]
    url: str


class _Block(NamedTuple):
    body: str
    head: str = ""  # what each of its pieces must begin and end with
    foot: str = ""


def name_of(heading: str) -> str:
    """What a heading and its Markdown have in common."""
    return re.sub(r"[\W_]+", "", heading)[:60]


def plain_text(markdown: str) -> str:
    """Without its marks. Lists keep their bullets, and tables their bars."""
    texts = []
    for body, head, foot in _blocks(markdown):
        heading = _HEADING.fullmatch(body)
        words = heading[2] if heading else head.partition("\n")[0] + "\n" * bool(head) + body
        texts.append(body if foot else _MARKS.sub(r"\1\2", _LINK.sub(r"\1", words)))
    return "\n\n".join(texts)


def chunks_of(markdown: str, size: int, url: str, anchors: Mapping[str, list[str]]) -> list[Chunk]:
    """``anchors`` has the ids of the headings of each name, in their order, and "" for one that has none."""
    chunks, trail = list[Chunk](), list[tuple[int, str, str]]()
    unused, has_only_headings = {name: iter(ids) for name, ids in anchors.items()}, False
    for block in _blocks(markdown):
        if heading := not block.head and _HEADING.fullmatch(block.body):
            title, level = plain_text(block.body), len(heading[1])
            anchor = next(unused.get(name_of(title), iter(())), "")
            trail = [*(step for step in trail if step[0] < level), (level, title, anchor)]
        anchor = next((anchor for *_, anchor in reversed(trail) if anchor), "")
        place = f"{url}#{anchor}" if anchor and "#" not in url else url
        room = size - len(chunks[-1]["text"]) - 2 if has_only_headings else size
        for number, text in enumerate(_pieces(block, size, max(room, size // 2))):
            chunk = Chunk(text=text, headings=[title for _, title, _ in trail], url=place)
            may_join = chunks and not number and (has_only_headings or not heading)
            if may_join and len(joined := f"{chunks[-1]['text']}\n\n{text}") <= size:
                chunks[-1] = chunk | {"text": joined}
            else:
                chunks.append(chunk)
        has_only_headings = bool(heading)
    return chunks


def _blocks(markdown: str) -> Iterator[_Block]:
    lines, plain = iter(markdown.splitlines() if "\r" in markdown else markdown.split("\n")), list[str]()
    for line in lines:
        fence, is_heading = _FENCE.match(line), _HEADING.fullmatch(line)
        if plain and (fence or is_heading or not line.strip()):
            yield _table_or_text(plain)
            plain = []
        if fence:
            code, end = [], re.compile(rf"[ >]*{fence[2]}{fence[2][0]}*\s*")
            while (inside := next(lines, None)) is not None and not end.fullmatch(inside):
                code.append(inside)
            yield _Block("\n".join(code), f"{line}\n", f"\n{inside or fence[1] + fence[2]}")
        elif is_heading:
            yield _Block(line)
        elif line.strip():
            plain.append(line)
    if plain:
        yield _table_or_text(plain)


def _table_or_text(lines: list[str]) -> _Block:
    if len(lines) > 2 and _RULE_OF_TABLE.fullmatch(lines[1]):
        return _Block("\n".join(lines[2:]), f"{lines[0]}\n{lines[1]}\n")
    return _Block("\n".join(lines))


def _pieces(block: _Block, size: int, first_size: int) -> list[str]:
    """The first leaves room for the heading above it."""
    body, head, foot = block
    if len(whole := head + body + foot) <= size:
        return [whole]
    if 4 * len(head + foot) > 3 * size:  # there would be no room beside them
        body, head, foot = whole, "", ""
    room, pieces = size - len(head + foot), [""]
    for part in _parts(body, room, 0):
        if len((pieces[-1] + part).rstrip()) > room - (size - first_size) * (len(pieces) == 1):
            pieces.append("")
        pieces[-1] += part
    return [head + text + foot for piece in pieces if (text := piece.rstrip().lstrip("\n"))]


def _parts(text: str, size: int, level: int) -> Iterator[str]:
    if len(text) <= size:
        yield text
    elif level == len(_CUTS):
        yield from (text[at : at + size] for at in range(0, len(text), size))
    else:
        for part in _CUTS[level].split(text):
            yield from _parts(part, size, level + 1)
