"""Let ``-o`` name the outputs that are not Scrapy's feeds.

Scrapy checks each ending before it loads any add-on. So those that we take are declared as formats first, and
the add-on then turns such feeds into settings of its own.
"""

from __future__ import annotations

import time

from scrapy.settings import BaseSettings

from larbinpack.errors import JobError
from larbinpack.values import words

OURS = "larbinpack.scrapy_ext.own_feeds.NotAFeed"
ENDINGS = ("", "parquet", "gz", "zst")
KINDS = "a .jsonl, .jsonl.gz, .jsonl.zst, .parquet, .csv, .json or .xml file, or a folder as in corpus/"
_PACKED = tuple(
    f".{lines}.{packing}" for lines in ("jsonl", "jl", "jsonlines", "ndjson") for packing in ("gz", "zst")
)


class NotAFeed:
    """Stands for an exporter where Scrapy wants one. It is never used."""


def declare_endings(settings: BaseSettings) -> None:
    for ending in set(ENDINGS) - settings.getwithbase("FEED_EXPORTERS").keys():
        settings["FEED_EXPORTERS_BASE"][ending] = OURS


def take_own_feeds(settings: BaseSettings, *, has_links: bool) -> None:
    exporters, packed = settings.getwithbase("FEED_EXPORTERS"), settings.getlist("LARBIN_PACKED_FEEDS")
    for uri, options in settings.getdict("FEEDS").items():
        name, kind = str(uri), options.get("format", "")
        is_folder = name.endswith(("/", "\\"))
        if not is_folder and not (kind in ENDINGS and exporters.get(kind, OURS) == OURS):
            continue
        setting = (
            "LARBIN_CORPUS_DIR" if is_folder else "LARBIN_PARQUET_DIR" if name.endswith(".parquet") else ""
        )
        if "format" not in options and not (setting or name.endswith(_PACKED)):
            continue  # FEED_FORMAT decides
        if not (setting or name.endswith(_PACKED)) or "://" in name:
            raise JobError(f"cannot write {name}: name {KINDS}, on this machine")
        if "%(" in name:
            name = _filled_in(name)
        if setting and not has_links:
            raise JobError(f"{name} can hold only the pages of the larbin spider: name a .jsonl file")
        if setting and settings[setting] not in (None, "", name):
            raise JobError(f"{name} and {settings[setting]} are of one kind: name only one of them")
        settings.set(
            setting or "LARBIN_PACKED_FEEDS", name if setting else (packed := [*packed, name]), "cmdline"
        )
        if options.get("mode") == "overwrite" or options.get("overwrite"):
            settings.set("LARBIN_REPLACES_OUTPUTS", True, "cmdline")
        del settings["FEEDS"][uri]
    for ending in [ending for ending, exporter in exporters.items() if exporter == OURS]:
        del settings["FEED_EXPORTERS_BASE"][ending]
    if has_links and settings["LARBIN_CORPUS_DIR"]:
        fields = list(words()(settings["LARBIN_FIELDS"] or ()))
        lacking = ["markdown"] * ("markdown" not in fields and "text" not in fields)
        settings.set("LARBIN_FIELDS", ["url", "title", *fields, *lacking], "cmdline")


def _filled_in(name: str) -> str:
    """The time is written as Scrapy does for its feeds."""
    name = name.replace("%(time)s", time.strftime("%Y-%m-%dT%H-%M-%S+00-00", time.gmtime()))
    if "%(" in name:
        raise JobError(f"cannot write {name}: only %(time)s can be filled in for this kind of output")
    return name
