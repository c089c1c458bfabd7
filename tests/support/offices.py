"""Office documents that hold a heading and some paragraphs."""

import io
import zipfile
from html import escape

import docx
import openpyxl
import pptx


def _saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def _zipped(media_type, parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", media_type, zipfile.ZIP_STORED)
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def word(heading, paragraphs):
    document = docx.Document()
    document.add_heading(heading, 1)
    for text in paragraphs:
        document.add_paragraph(text)
    return _saved(document)


def slides(heading, paragraphs):
    deck = pptx.Presentation()
    for at in range(0, len(paragraphs), 5):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join(paragraphs[at : at + 5])
    return _saved(deck)


def sheet(heading, paragraphs):
    book = openpyxl.Workbook()
    for row in [("Row", heading), *enumerate(paragraphs)]:
        book.active.append(row)
    return _saved(book)


def open_text(heading, paragraphs):
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text")
    )
    text = f'<text:h text:outline-level="1">{escape(heading)}</text:h>'
    text += "".join(f"<text:p>{escape(each)}</text:p>" for each in paragraphs)
    body = f"<office:body><office:text>{text}</office:text></office:body>"
    content = f"<office:document-content {spaces}>{body}</office:document-content>"
    return _zipped(TYPES[".odt"], {"content.xml": content})


def book(heading, paragraphs):
    text = f"<h1>{escape(heading)}</h1>" + "".join(f"<p>{escape(each)}</p>" for each in paragraphs)
    parts = {
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
        '<rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
        "book.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest>'
        '<item id="one" href="one.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="one"/></spine></package>',
        "one.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{text}</body></html>',
    }
    return _zipped(TYPES[".epub"], parts)


MAKERS = {".docx": word, ".pptx": slides, ".xlsx": sheet, ".odt": open_text, ".epub": book}
TYPES = {
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".epub": "application/epub+zip",
}
