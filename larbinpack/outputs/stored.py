"""Read back the pages that the outputs have stored."""

from __future__ import annotations

import json
import mimetypes
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.http import Headers, HtmlResponse, Response, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.python import binary_is_text

from larbinpack.errors import JobError, missing_extra
from larbinpack.outputs.numbered import ASSET_SUFFIX, INDEX, listed_files, numbered_folders
from larbinpack.outputs.warc import PROVENANCE, ROLE, UNFINISHED
from larbinpack.outputs.warc_records import BLOCK
from larbinpack.urls.parse import without_credentials

WARC_NAME = re.compile(r"\.warc(\.gz)?(\.open)?$")
LOOKS_LIKE_HTML = re.compile(rb"<(!doctype html|html|head|body|title)\b", re.IGNORECASE)


class Stored(NamedTuple):
    response: Response
    facts: dict[str, Any]  # the fields of Page that only the crawl knew, where they were kept


# Given a test of URLs, yields the pages that pass it, the latest first. Raises JobError if it is damaged.
Source = Callable[[Callable[[str], bool]], Iterator[Stored]]


def sources_in(name: str, collection: str) -> list[Source]:
    """Check a MongoDB's URL, a WARC file, or a folder of WARC or numbered files."""
    if name.startswith(("mongodb:", "mongodb+srv:")):
        return [_checked_mongo(name, collection)]
    path = Path(name)
    if not path.exists():
        raise JobError(f"cannot replay {without_credentials(name)}: there is no such file or folder")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    sources: list[Source] = [
        _warc_file(file) for file in reversed(files) if file.is_file() and WARC_NAME.search(file.name)
    ]
    folders = [folder for folder in reversed(numbered_folders(path)) if (folder / INDEX).is_file()]
    sources += [partial(_read_numbered, folder) for folder in folders]
    if not sources:
        raise JobError(f"cannot replay {name}: expected WARC files, or a folder of LARBIN_SAVE_DIR")
    return sources


def _response(url: str, status: int, headers: Headers, body: bytes) -> Response:
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    if not headers.get("Content-Type") and issubclass(kind, TextResponse):
        kind = HtmlResponse
    request = Request(url, meta={"verbatim_url": True})
    return kind(url, status, headers, body, flags=["replayed"], request=request)


def _read_numbered(folder: Path, wanted: Callable[[str], bool]) -> Iterator[Stored]:
    try:
        for url, file in listed_files(folder):
            if file.suffix != ASSET_SUFFIX and wanted(url):
                body = file.read_bytes()
                saved = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(file.stat().st_mtime))
                headers = Headers({"Content-Type": _guess_type(file.name if file.suffix else url, body)})
                yield Stored(_response(url, 200, headers, body), {"fetched_at": saved})
    except (OSError, ValueError) as error:
        raise JobError(f"cannot read all of {folder}: {error}") from None


def _guess_type(name: str, body: bytes) -> str:
    if LOOKS_LIKE_HTML.search(body, 0, 1024):
        return "text/html"
    by_name = mimetypes.guess_type(name.partition("?")[0])[0]
    return by_name or ("text/html" if binary_is_text(body[:1024]) else "application/octet-stream")


def _warc_file(path: Path) -> Source:
    if not find_spec("warcio"):
        raise missing_extra("Reading WARC files", "warc")

    def read(wanted: Callable[[str], bool]) -> Iterator[Stored]:
        try:
            for url, record, body in _whole_responses(path, wanted):
                fields, headers = record.rec_headers, Headers()
                for name, value in record.http_headers.headers:
                    if name.lower() not in ("content-encoding", "transfer-encoding"):  # both are undone
                        headers.appendlist(name, value)
                facts = json.loads(fields[PROVENANCE] or "{}")
                facts["fetched_at"] = fields["WARC-Date"][:19] + "Z"
                yield Stored(_response(url, int(record.http_headers.get_statuscode()), headers, body), facts)
        except Exception as error:  # warcio raises all kinds on a damaged file
            if path.suffix != UNFINISHED or isinstance(error, OSError):  # else it may end in half a record
                raise JobError(f"cannot read all of {path}: {' '.join(str(error).split())[:200]}") from None

    return read


def _whole_responses(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any, bytes]]:
    """The URL, record and decoded body of each wanted page with a status of success."""
    from warcio.archiveiterator import WARCIterator

    with path.open("rb") as file:
        for record in WARCIterator(file):
            head, url = record.http_headers, record.rec_headers["WARC-Target-URI"]
            is_page = record.rec_type == "response" and head and head.get_statuscode().startswith("2")
            is_wanted = is_page and not record.rec_headers[ROLE] and wanted(url)
            body = record.content_stream().read() if is_wanted else None
            while record.raw_stream.read(BLOCK):
                pass
            if record.raw_stream.limit:  # warcio itself takes a short record for a whole one
                raise EOFError("its last record is cut short")
            if body is not None:
                yield url, record, body


def _checked_mongo(url: str, collection: str) -> Source:
    from larbinpack.outputs.mongo import connected

    connect = partial(connected, url, "the URL of a MongoDB")
    with_html = {"html": {"$type": "string"}}

    def read(wanted: Callable[[str], bool]) -> Iterator[Stored]:
        with connect() as database:
            # Small batches keep the cursor alive under a slow callback.
            for page in database[collection].find(with_html, batch_size=100):
                if wanted(address := str(page.get("url") or page["_id"])):
                    headers = Headers(page.get("headers") or {})
                    kind = (page.get("content_type") or "text/html").partition(";")[0]
                    headers["Content-Type"] = f"{kind}; charset=utf-8"  # only the decoded text was kept
                    body = page.pop("html").encode()
                    yield Stored(_response(address, page.get("status") or 200, headers, body), page)

    with connect() as database:
        if not database[collection].find_one(with_html, ["_id"]):
            others = ", ".join(sorted(database.list_collection_names())) or "none"
            raise JobError(
                f"cannot replay {database.name}.{collection}: it holds no page with an html field"
                f" (the collections are: {others})"
            )
    return read
