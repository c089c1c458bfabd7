"""Feed exporters that differ from Scrapy's only for pages."""

from typing import Any

import orjson
import pydantic_core
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter

from larbinpack.crawling.page import Page, Undecoded
from larbinpack.extract.document import text_of

PIECE = 1 << 13


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a cell as a formula."""
    if isinstance(cell, str) and (cell.lstrip()[:1] in set("=+-@") or cell[:1] in set("\t\r")):
        return "'" + cell
    return cell


class JsonLinesExporter(JsonLinesItemExporter):
    """Writes pages through orjson, and other items exactly as Scrapy does."""

    def export_item(self, item: Any) -> None:
        if type(item) is Page and self.encoding == "utf-8" and not self.fields_to_export:
            try:
                self.file.write(
                    orjson.dumps(_with_long_texts_encoded(item), option=orjson.OPT_APPEND_NEWLINE)
                )
                return
            except (orjson.JSONEncodeError, pydantic_core.PydanticSerializationError):
                pass  # the body is not all UTF-8, or a hook has added what only Scrapy's encoder knows
        if type(item) is Page and type(html := item.get("html")) is Undecoded:
            item["html"] = text_of(html.body, "utf-8")
        super().export_item(item)


def _with_long_texts_encoded(page: Page) -> dict[str, Any]:
    """Given a whole text, orjson takes room for eight times its size, and leaves a UTF-8 copy in it."""
    fields = dict(page)
    for name, text in page.items():
        if type(text) is Undecoded:
            fields[name] = orjson.Fragment(pydantic_core.to_json(text.body))
        elif type(text) is str and len(text) > 8 * PIECE:
            pieces = [orjson.dumps(text[at : at + PIECE])[1:-1] for at in range(0, len(text), PIECE)]
            fields[name] = orjson.Fragment(b"".join([b'"', *pieces, b'"']))
    return fields


class CsvExporter(CsvItemExporter):
    """Writes the cells of pages as text, and other items exactly as Scrapy does."""

    def export_item(self, item: Any) -> None:
        if isinstance(item, Page):
            item = {
                name: orjson.dumps(value).decode() if isinstance(value, list | dict) else as_text(value)
                for name, value in item.items()
            }
        super().export_item(item)
