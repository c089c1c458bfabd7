"""One entry of FEEDS: whether Scrapy would write it, and whether it can be continued after a kill."""

import codecs
import inspect
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FileFeedStorage
from scrapy.settings import Settings
from scrapy.utils.conf import feed_complete_default_values_from_settings
from scrapy.utils.misc import load_object
from w3lib.url import file_uri_to_path

from larbinpack.errors import JobError
from larbinpack.outputs.exporters import CsvExporter, JsonLinesExporter
from larbinpack.urls.parse import without_credentials

# Not their subclasses, which may compress or hold back what they are given.
_CSV = (CsvItemExporter, CsvExporter)
_LINE_EXPORTERS = (JsonLinesItemExporter, JsonLinesExporter, *_CSV)
_OWN_QUOTING = {"quotechar", "escapechar", "quoting", "dialect"}


class Feed:
    def __init__(self, settings: Settings, template: str, options: dict[str, Any]) -> None:
        self.template, self.name, scheme = template, without_credentials(template), urlparse(template).scheme
        try:
            self.options = options = _with_defaults(options, settings, template)
            self.encoding = codecs.lookup(options["encoding"] or "utf-8").name
        except (ValueError, LookupError) as error:
            raise JobError(f"the feed {self.name} is wrong: {error}") from None
        storage = settings.getwithbase("FEED_STORAGES").get(scheme)
        exporter = settings.getwithbase("FEED_EXPORTERS").get(options.get("format", ""))
        if not storage or not exporter:
            what = f"format {options.get('format')!r}" if storage else f"scheme {scheme!r}"
            raise JobError(f"the feed {self.name} would be skipped: Scrapy knows no {what}")
        if options["batch_item_count"] and "%(batch_" not in template:
            raise JobError(f"the feed {self.name} is written in batches, so its name needs %(batch_id)d")
        self.mode: str = options.get("mode") or ("overwrite" if options.get("overwrite") else "append")
        self.is_local = issubclass(load_object(storage), FileFeedStorage)
        self.is_stream = scheme == "stdout"
        self.is_csv = load_object(exporter) in _CSV
        self.has_header = self.is_csv and options["item_export_kwargs"].get("include_headers_line", True)
        self.has_lines = (
            self.is_local
            and load_object(exporter) in _LINE_EXPORTERS
            and "\n".encode(self.encoding) == b"\n"
            and "postprocessing" not in options
            and not options["item_export_kwargs"].keys() & _OWN_QUOTING
        )
        self.is_plain_json_lines = (
            self.has_lines
            and load_object(exporter) is JsonLinesExporter
            and not any(map(options.get, ("item_filter", "item_processor")))
        )


def _with_defaults(options: dict[str, Any], settings: Settings, template: str) -> dict[str, Any]:
    complete = feed_complete_default_values_from_settings
    if "uri" in inspect.signature(complete).parameters:  # newer releases infer the format from it
        return complete(options, settings, template)
    return complete(options, settings)


def feeds_in(settings: Settings) -> dict[str, Feed]:
    listed = settings.getdict("FEEDS")
    if uri := settings["FEED_URI"]:
        listed[uri] = {"format": settings["FEED_FORMAT"]}
    named = {str(uri.absolute() if isinstance(uri, Path) else uri): feed for uri, feed in listed.items()}
    return {template: Feed(settings, template, options) for template, options in named.items()}


def path_of(uri: str) -> Path:
    return Path(file_uri_to_path(uri) if uri.startswith("file:") else uri).absolute()
