"""The title, text and Markdown of a PDF, through PDFium. Call it in a reader process only."""

import re
from collections import Counter
from collections.abc import Iterator
from ctypes import c_double
from math import hypot
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from larbinpack.errors import FetchError, Reason
from larbinpack.extract.markup import MAX_TITLE, Cut, shortened, tidy

_HEADING_SIZE = 1.15  # times that of the body text
_LONGEST_HEADING = 200
_PARAGRAPH_GAP = 1.6  # between baselines, in font sizes
_LINE = re.compile(r"[^\s][^\r\n]*")
_BULLET = re.compile(r"[•◦▪‣●■\uf0b7] ?|[-–*] ")
_NUMBER = re.compile(r"\d{1,3}[.)] ")
_MARKUP = re.compile(r"[\\`*\[\]<]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|^[#>+=~|-]")
# PDFium joins a word that was broken over two lines, and leaves a mark where the hyphen was.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\xad\ufffe\uffff]")
_FILE_NAME = re.compile(r"untitled|microsoft \w+ - .*|.*\.(?:docx?|pdf|dvi|indd|odt|tex|qxd)", re.IGNORECASE)


class _Block(NamedTuple):
    size: float
    lines: list[str]


def read(body: bytes, cut: Cut) -> dict[str, str | None]:
    try:
        with pypdfium2.PdfDocument(body) as document:
            title = tidy(document.get_metadata_value("Title"))
            pages = [_blocks_on(page) for page in document]
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise FetchError(
            Reason.BAD_DOCUMENT, "the PDF is encrypted" if is_locked else "the PDF is broken"
        ) from None
    blocks = [(block.size, text) for page in pages for block in page if (text := tidy(" ".join(block.lines)))]
    if not blocks:
        raise FetchError(Reason.BAD_DOCUMENT, "the PDF has no text: it may be scanned")
    if pages_without_text := pages.count([]):
        cut["pdf_pages_without_text"] += pages_without_text

    levels = _heading_levels(blocks)
    if not title or _FILE_NAME.fullmatch(title):
        title = next((text for size, text in blocks[:10] if levels.get(size) == 1), title)
    return {
        "title": shortened(title, MAX_TITLE, cut, "titles") or None,
        "text": "\n\n".join(text for _, text in blocks),
        "markdown": "\n\n".join(_markdown(text, levels.get(size)) for size, text in blocks),
    }


def _blocks_on(page: Any) -> list[_Block]:
    """Join lines into paragraphs. A gap, another size or a list's mark starts a new one."""
    blocks: list[_Block] = []
    last_baseline = 0.0
    for line, size, baseline, end_baseline in _lines_on(page.get_textpage()):
        follows = (
            blocks and blocks[-1].size == size and abs(last_baseline - baseline) <= _PARAGRAPH_GAP * size
        )
        if follows and not (_BULLET.match(line) or _NUMBER.match(line)):
            blocks[-1].lines.append(line)
        else:
            blocks.append(_Block(size, [line]))
        last_baseline = end_baseline
    page.close()
    return blocks


def _lines_on(text_page: Any) -> Iterator[tuple[str, float, float, float]]:
    """Each line, its font size, and its first and last baselines, which differ if a word was joined."""
    matrix = raw.FS_MATRIX()
    for line in _LINE.finditer(text_page.get_text_range()):
        first = raw.FPDFText_GetCharIndexFromTextIndex(text_page, line.start())
        last = raw.FPDFText_GetCharIndexFromTextIndex(text_page, line.start() + len(line[0].rstrip()) - 1)
        raw.FPDFText_GetMatrix(text_page, first, matrix)
        size = round(raw.FPDFText_GetFontSize(text_page, first) * hypot(matrix.c, matrix.d), 1)
        yield _NOT_TEXT.sub("", line[0]), size, _baseline(text_page, first), _baseline(text_page, last)


def _baseline(text_page: Any, index: int) -> float:
    x, y = c_double(), c_double()
    raw.FPDFText_GetCharOrigin(text_page, index, x, y)
    return y.value


def _heading_levels(blocks: list[tuple[float, str]]) -> dict[float, int]:
    amounts: Counter[float] = Counter()
    for size, text in blocks:
        amounts[size] += len(text)
    body_size = amounts.most_common(1)[0][0]
    larger = sorted((size for size in amounts if size > _HEADING_SIZE * body_size), reverse=True)
    return {size: min(level, 6) for level, size in enumerate(larger, 1)}


def _markdown(text: str, level: int | None) -> str:
    prefix = ""
    if level and len(text) <= _LONGEST_HEADING:
        prefix = "#" * level + " "
    elif bullet := _BULLET.match(text):
        prefix, text = "- ", text[bullet.end() :]
    return prefix + _MARKUP.sub(r"\\\g<0>", text)
