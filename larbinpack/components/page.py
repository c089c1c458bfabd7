"""The larbin spider's item, and its exporters."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import orjson
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.http import Response


class Page(dict[str, Any]):
    """A fetched page: a dict of the chosen fields, which can also be read as attributes.

    Whatever the fields, ``response`` is what it was made from, for pipelines and outputs. ``file`` is
    set when the body went straight to disk.
    """

    __slots__ = ("file", "response")

    def __init__(self, *args: Any, **fields: Any) -> None:
        super().__init__(*args, **fields)
        self.response: Response | None = None
        self.file: Path | None = None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Page, (dict(self),)

    def __repr__(self) -> str:
        return f"<Page {self.get('url') or self.response}>"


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
