"""Elasticsearch and OpenSearch, through ``_bulk``."""

import asyncio
import re
import ssl
from base64 import b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import Any

import aiohttp
import orjson
import yarl

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.job.job import Job
from larbinpack.outputs.database import (
    ANSWER_TIMEOUT,
    CONNECT_TIMEOUT,
    Database,
    EncodedItem,
    Problems,
    public_address,
    to_json,
)
from larbinpack.stores.base import Outage

LONGEST_ID = 512
INDEX_NAME = re.compile(r"(?![-_+]|\.\.?$)[^A-Z\\/*?\"<>|\s,#:]{1,255}")
UNAUTHORIZED, TOO_LARGE, SERVER_ERROR = 401, 413, 500
REFUSED = {400, SERVER_ERROR}
BUSY = {408, 409, 429, 502, 503, 504}
SERVER_ERRORS_WAITED_OUT = 5  # in a row
BLOCKED = {"cluster_block_exception", "index_closed_exception"}
# For an index that does not exist yet. Left to guess, the server would make a date field of the first
# title that looks like a date, and a field of every header name, and then refuse other pages.
MAPPINGS: dict[str, Any] = {
    "date_detection": False,
    "properties": {
        "fetched_at": {"type": "date", "ignore_malformed": True},
        "headers": {"type": "object", "enabled": False},
        "jsonld": {"type": "object", "enabled": False},  # one page's author is text, and another's an object
    },
}


class Elastic(Database):
    name = "elastic"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        options = job.options
        self.place = f"the index {public_address(options.elastic_url or '', 'LARBIN_ELASTIC_URL')}"
        try:
            url = yarl.URL((options.elastic_url or "").rstrip("/"))
        except ValueError:
            url = yarl.URL()
        if url.scheme not in ("http", "https") or not url.host or not INDEX_NAME.fullmatch(url.name):
            raise JobError("LARBIN_ELASTIC_URL is wrong: expected https://host:9200/index, in lower case")
        self._index, self._has_index = url.with_user(None), False
        self._server_errors = 0
        self._headers = {"Content-Type": "application/json"}
        if key := (options.elastic_api_key or "").strip():
            self._headers["Authorization"] = f"ApiKey {key}"
        elif url.user:
            pair = f"{url.user}:{url.password or ''}"
            self._headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        try:
            self._tls = ssl.create_default_context(cafile=options.elastic_ca)
            self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Elasticsearch's own CA has no keyUsage
        except OSError as error:
            raise JobError(f"LARBIN_ELASTIC_CA is wrong: {error}") from None
        with ThreadPoolExecutor(1) as thread:  # this thread's event loop is busy calling us
            thread.submit(asyncio.run, self._check()).result()

    async def _check(self) -> None:
        await self.open()
        try:
            status, answer = await self._ask("GET", self._index / "_count")
        except Outage as error:
            raise JobError(f"cannot use {self.place}: {error}") from None
        finally:
            await self.close()
        # A user who may only write is refused here, but has been recognised.
        is_usable = _kind(answer) in ("index_not_found_exception", "security_exception")
        if status == UNAUTHORIZED or not ("count" in answer or is_usable):
            raise JobError(f"cannot use {self.place}: {_cause(status, answer)}")

    async def open(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, resolver=aiohttp.ThreadedResolver()),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(ANSWER_TIMEOUT, sock_connect=CONNECT_TIMEOUT),
        )

    async def _ask(self, method: str, url: yarl.URL, body: bytes | None = None) -> tuple[int, dict[str, Any]]:
        try:
            async with self._session.request(method, url, data=body, allow_redirects=False) as reply:
                data = await reply.read()
        except aiohttp.ClientResponseError:  # its text would include the request's headers
            raise Outage("the answer is not HTTP") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(str(error) or "no answer") from None
        try:
            answer = orjson.loads(data)
        except orjson.JSONDecodeError:
            answer = None
        return reply.status, answer if isinstance(answer, dict) else {}

    def encode(self, key: str, fields: dict[str, Any]) -> bytes:
        if len(key.encode()) > LONGEST_ID:
            key = sha256(key.encode()).hexdigest()
        return b"%b\n%b\n" % (to_json({"index": {"_id": key}}), to_json(fields))

    async def send(self, batch: Sequence[EncodedItem]) -> Problems:
        if not self._has_index:
            # Refused if the index exists, or if this user may not make one. Writing will tell which.
            status, answer = await self._ask("PUT", self._index, to_json({"mappings": MAPPINGS}))
            if status in BUSY:
                raise Outage(_cause(status, answer))
            self._has_index = status != SERVER_ERROR
            if _kind(answer) == "resource_already_exists_exception":  # it may not have met the field yet
                await self._ask(
                    "PUT",
                    self._index / "_mapping",
                    to_json({"properties": {"jsonld": MAPPINGS["properties"]["jsonld"]}}),
                )
        status, answer = await self._ask("POST", self._index / "_bulk", b"".join(d.data for d in batch))
        self._server_errors = self._server_errors + 1 if status == SERVER_ERROR else 0
        if 0 < self._server_errors <= SERVER_ERRORS_WAITED_OUT:
            raise Outage(_cause(status, answer))
        if status == TOO_LARGE:
            raise FetchError(Reason.TOO_BIG, "it is larger than a request may be")
        if len(items := answer.get("items", ())) != len(batch):
            raise self._problem(status, answer)
        results = enumerate(item["index"] for item in items)
        return {at: self._problem(result["status"], result) for at, result in results if "error" in result}

    def _problem(self, status: int, answer: dict[str, Any]) -> Outage | FetchError:
        if status in BUSY or _kind(answer) in BLOCKED:
            return Outage(_cause(status, answer))
        if status in REFUSED and _kind(answer) != "invalid_index_name_exception":
            return FetchError(Reason.CODE_ERROR, _cause(status, answer))
        raise JobError(f"cannot write to {self.place}: {_cause(status, answer)}")

    async def close(self) -> None:
        await self._session.close()


def _kind(answer: dict[str, Any]) -> str | None:
    return error.get("type") if isinstance(error := answer.get("error"), dict) else None


def _cause(status: int, answer: dict[str, Any]) -> str:
    if status == UNAUTHORIZED:
        return "the password or API key is missing or wrong"
    if kind := _kind(answer):
        return " ".join(f"{kind}: {answer['error'].get('reason')}".split())
    return f"status {status}, and not an answer of Elasticsearch or OpenSearch"
