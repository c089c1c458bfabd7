"""WARC 1.1 files. One is named ``*.warc.gz.open``, and locked, until it is complete."""

import io
import json
import os
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from larbinpack.crawling.digests import digest_of_body
from larbinpack.crawling.redirects import REDIRECTS
from larbinpack.job.in_flight import Target, when_acknowledged
from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.net.codings import is_gzip_of
from larbinpack.net.messages import Fetched, Fields, Request
from larbinpack.outputs.base import Capture, Output, try_lock, writable_folder
from larbinpack.outputs.warc_heads import request_head, response_head
from larbinpack.outputs.warc_records import BLOCK, COMPRESSED, STORED, as_lines, write_record
from larbinpack.stores.tables import WARC_LENGTHS, WARC_ORIGINALS

UNFINISHED = ".open"
PROVENANCE = "Larbin-Link"  # an extension field: how the crawl came to the page, as JSON
ROLE = "Larbin-Role"  # another: why a response that is no page was kept
LEFT_OUT = "left out"  # the role of a page that only pages=all would write
SAME_PAYLOAD = "http://netpreserve.org/warc/1.1/revisit/identical-payload-digest"


class Warc(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._folder = writable_folder(job.options.warc_dir or "")
        self._file: IO[bytes] | None = None
        self._name, self._serial = uuid4().hex[:8], 0
        self._is_torn = False
        self._sent: dict[int, Fields] = {}  # the request's headers, by the id of an answer under way

    async def open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        await self._recover_others()
        self.job.on_end.append(self._recover_others)  # a worker may have been killed since
        self.job.on_answer.append(self._answered)
        self.job.on_unwritten_page.append(partial(self._write_apart, "no content"))

    async def _recover_others(self) -> None:
        for path in self._folder.glob(f"larbin-*.warc.gz{UNFINISHED}"):
            if self._name not in path.name:
                (known,) = await self.job.tables.get(WARC_LENGTHS, [path.name])
                with suppress(FileNotFoundError):  # its writer has just finished it
                    _recover(path, known or 0)

    async def write_page(self, page: Capture) -> None:
        self._write_response(page)

    async def write_duplicate(self, page: Capture) -> None:
        (original,) = await self.job.tables.get(WARC_ORIGINALS, [_key_of(page)])
        if not original:  # it is only nearly the same, which a revisit record cannot say
            self._write_response(page)
            return
        url, date, record_id, digest, size, is_gzipped = original
        fields = _fields(page) | {
            "WARC-Profile": SAME_PAYLOAD,
            "WARC-Refers-To": record_id,
            "WARC-Refers-To-Target-URI": url,
            "WARC-Refers-To-Date": date,
            "WARC-Payload-Digest": digest,
        }
        head = response_head(page, size, is_gzipped)  # it is replayed with the original's body
        self._write_request(page, self._append("revisit", fields, head))

    async def write_left_out(self, page: Capture) -> None:
        self._write_response(page, LEFT_OUT)

    async def write_asset(self, asset: Capture) -> None:
        self._write_response(asset, "asset")

    def _answered(self, request: Request, target: Target, fetched: Fetched) -> None:
        """Redirects and robots.txt are written at once. Others may be, when their fate is known."""
        link: Link | None = target.subject if target.is_link else None
        if link and not target.is_robots_txt and not link.kind.is_archived:
            return
        if target.is_robots_txt and fetched.is_unread:
            return  # a probe of the network
        self._sent[id(fetched)] = request.headers
        if target.is_robots_txt or fetched.status in REDIRECTS:
            role = "robots.txt" if target.is_robots_txt else "redirect"
            self._write_apart(role, fetched, None if target.is_robots_txt else link)
            del self._sent[id(fetched)]
        else:
            when_acknowledged(partial(self._forget, id(fetched)))

    def _forget(self, key: int, _: bool) -> None:
        self._sent.pop(key, None)

    def _write_apart(self, role: str, fetched: Fetched, link: Link | None) -> None:
        """Write an answer that does not come by way of the pipelines."""
        if not self.job.supervisor.failure and (capture := Capture.of(fetched, link)):
            try:
                self._write_response(capture, role)
            except OSError as error:
                self.job.supervisor.fail(error)

    def _write_response(self, page: Capture, role: str | None = None) -> None:
        fields, sent = _fields(page) | ({ROLE: role} if role else {}), page.fetched.gzip
        # A hook may have changed the body, and servers send gzip that only a lenient reader takes.
        is_gzipped = bool(sent) and is_gzip_of(sent, page.fetched.body)
        size = len(sent) if is_gzipped else page.size
        with io.BytesIO(sent) if is_gzipped else page.open() as body:
            head = response_head(page, size, is_gzipped)
            fields = self._append("response", fields, head, body, STORED if is_gzipped else COMPRESSED)
        self._write_request(page, fields)
        if not role:
            named = (fields[f"WARC-{name}"] for name in ("Date", "Record-ID", "Payload-Digest"))
            self.job.tables.put(WARC_ORIGINALS, _key_of(page), [page.url, *named, size, is_gzipped])

    def _write_request(self, page: Capture, answer: dict[str, str]) -> None:
        """It follows its answer, in the same file."""
        fields = {
            "WARC-Target-URI": page.url,
            "WARC-Date": answer["WARC-Date"],
            "WARC-Concurrent-To": answer["WARC-Record-ID"],
        }
        self._append("request", fields, request_head(page, self._sent.get(id(page.fetched), {})))
        self.wrote(self._path)
        if self._file and self._file.tell() >= self.job.options.warc_size:
            self._end_file()

    def _append(self, *record: Any) -> dict[str, str]:
        file = self._file or self._begin_file()
        self._is_torn = True
        fields = write_record(file, *record)
        self._is_torn = False
        return fields

    def _begin_file(self) -> IO[bytes]:
        name = f"larbin-{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{self._name}-{self._serial:05}.warc.gz"
        self._serial += 1
        self._path = self._folder / (name + UNFINISHED)
        self._file = file = self._path.open("xb")
        try_lock(file)
        info = {
            "software": "larbinpack",
            "format": "WARC File Format 1.1",
            "robots": "obey" if self.job.options.scrapy.obeys_robots else "ignore",
            "http-header-user-agent": self.job.options.scrapy.user_agent or "",
        }
        self._append("warcinfo", {"WARC-Filename": name}, as_lines(info).encode())
        file.flush()  # only an empty file is never recovered
        return file

    def _end_file(self) -> None:
        file, self._file = self._file, None
        if file:
            with file:
                file.flush()
                if self.job.store.durable:
                    os.fsync(file.fileno())  # a flush under way would look for it by its old name
            if not self._is_torn:  # else the next run mends it
                _finish(self._path)

    async def flush(self) -> None:
        if self._file and not self._is_torn:
            self._file.flush()
            path, length = self._path, self._file.tell()
            await super().flush()
            self.job.tables.put(WARC_LENGTHS, path.name, length)

    async def close(self) -> None:
        self._end_file()


def _fields(page: Capture) -> dict[str, str]:
    fields = {"WARC-Target-URI": page.url}
    if page.fetched.is_partial:
        fields["WARC-Truncated"] = "disconnect"
    if page.fetched.address:
        fields["WARC-IP-Address"] = page.fetched.address
    if link := page.link:
        names = ("depth", "referrer", "seed", "tag", "redirects")
        fields[PROVENANCE] = json.dumps({name: getattr(link, name) for name in names})
    return fields


def _key_of(page: Capture) -> str:
    """Copies have the same, however each was sent."""
    return f"{digest_of_body(replace(page.fetched, file=page.file) if page.file else page.fetched):x}"


def _finish(path: Path) -> None:
    with suppress(FileNotFoundError):  # another crawl has found it unlocked, and finished it
        path.rename(path.with_suffix(""))


def _recover(path: Path, known: int) -> None:
    """Complete a killed crawl's file. Its first ``known`` bytes are whole records, and need no reading."""
    with path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        if not (size and try_lock(file)):  # an empty file may be about to be locked
            return
        if end := _end_of_records(file, known if known <= size else 0):
            file.truncate(end)
    if end:
        _finish(path)
    else:
        path.unlink()


def _end_of_records(file: IO[bytes], end: int) -> int:
    with suppress(zlib.error):
        while True:
            file.seek(end)
            member = zlib.decompressobj(wbits=31)
            while not member.eof and (block := file.read(BLOCK)):
                member.decompress(block)
            if not member.eof:
                break
            end = file.tell() - len(member.unused_data)
    return end
