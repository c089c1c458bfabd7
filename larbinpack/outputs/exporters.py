"""Feed exporters that differ from Scrapy's only for pages."""

from __future__ import annotations

from typing import Any

import orjson
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter

from larbinpack.policy.page import Page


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
                self.file.write(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE))
                return
            except orjson.JSONEncodeError:
                pass  # a hook has added something that only Scrapy's encoder knows
        super().export_item(item)


class CsvExporter(CsvItemExporter):
    """Writes the cells of pages as text, and other items exactly as Scrapy does."""

    def export_item(self, item: Any) -> None:
        if isinstance(item, Page):
            item = {
                name: orjson.dumps(value).decode() if isinstance(value, list | dict) else as_text(value)
                for name, value in item.items()
            }
        super().export_item(item)
