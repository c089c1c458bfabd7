"""The title, text and Markdown of a PDF or an office document. Call it in a reader process only."""

import re

from larbinpack.errors import FetchError, Reason
from larbinpack.extract.chunks import plain_text
from larbinpack.extract.markup import MAX_TITLE, Cut, shortened
from larbinpack.extract.text_files import title_and_links

_FILE_NAME = re.compile(r"untitled|microsoft \w+ - .*|.*\.(?:docx?|pdf|dvi|indd|odt|tex|qxd)", re.IGNORECASE)
_CODE = r"(?ms)(^```.*?^```)"
_CODE_OR_MARKUP = re.compile(_CODE + r"|<(?!/?(?:u|su[bp]|br)>)(?=[a-zA-Z/!?])|~(?=~)|(?<=\d)\*(?=\d)")
# The library leaves a word that a line's end has cut in two. In "pre- and post-war" that is meant.
_CUT_WORD = re.compile(_CODE + r"|(?<=[a-zäöüé]{2})- (?!(?:and|or|to|und|oder|bis|en|of)\b)(?=[a-zäöüé]{2})")


def read(body: bytes, kind: str, cut: Cut) -> dict[str, str | None]:
    title, markdown = _pdf(body, cut) if kind == "pdf" else ("", _office(body))
    if not title or _FILE_NAME.fullmatch(title):
        title = plain_text(title_and_links(markdown[:10_000])[0] or "") or title
    return {
        "title": shortened(title, MAX_TITLE, cut, "titles") or None,
        "text": plain_text(markdown),
        "markdown": markdown,
    }


def _pdf(body: bytes, cut: Cut) -> tuple[str, str]:
    import pdf_inspector

    try:
        found = pdf_inspector.process_pdf_bytes(body)
    except Exception:
        problem = "encrypted" if b"/Encrypt" in body else "broken"
        raise FetchError(Reason.BAD_DOCUMENT, f"the PDF is {problem}") from None
    if not (markdown := (found.markdown or "").strip()):
        raise FetchError(Reason.BAD_DOCUMENT, "the PDF has no text: it may be scanned")
    if doubted := set(found.pages_needing_ocr):
        # Where a PDF has little text, the library doubts all its pages, and gives no reason.
        read = {item.page for item in pdf_inspector.extract_text_with_positions_bytes(body)}
        read -= {each.page for each in found.ocr_reasons_by_page if each.reasons}
        if unread := doubted - read:
            cut["pdf_pages_without_text"] += len(unread)
    markdown = _CUT_WORD.sub(r"\1", markdown)
    # The library passes on what a page says as it is, and that must stay text.
    return found.title or "", _CODE_OR_MARKUP.sub(lambda each: each[1] or "\\" + each[0], markdown)


def _office(body: bytes) -> str:
    import anydoc

    try:
        markdown = anydoc.to_markdown_bytes(body).strip()
    except anydoc.ResourceLimitError as error:
        raise FetchError(Reason.TOO_COSTLY, f"the document is too large to read: {error}") from None
    except anydoc.ConvertError as error:
        raise FetchError(Reason.BAD_DOCUMENT, f"the document cannot be read: {error}") from None
    if not markdown:
        raise FetchError(Reason.BAD_DOCUMENT, "the document has no text")
    return markdown
