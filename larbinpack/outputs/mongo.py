"""MongoDB: batched upserts."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from larbinpack.errors import FetchError, JobError, Reason, missing_extra
from larbinpack.job.job import Job
from larbinpack.outputs.database import (
    ANSWER_TIMEOUT,
    CONNECT_TIMEOUT,
    Database,
    EncodedItem,
    Problems,
    plain,
    public_address,
)
from larbinpack.stores.base import Outage

try:
    import bson
    import pymongo
    from bson.codec_options import CodecOptions, TypeRegistry
    from bson.raw_bson import RawBSONDocument
    from pymongo import database, errors
except ImportError:
    raise missing_extra("MongoDB", "mongodb") from None

LARGEST_DOCUMENT = 16 << 20
CODEC: CodecOptions[Any] = CodecOptions(type_registry=TypeRegistry(fallback_encoder=plain))
NOT_ALLOWED = {13, 18}
# Codes of trouble that passes: the network, an election, a shutdown, a time limit, a lock, a chunk on the
# move, a full disk, or throttling. Any other is a refusal.
PASSING = {6, 7, 24, 46, 50, 63, 64, 89, 91, 112, 133, 134, 150, 189, 202, 262, 462, 9001, 10107, 11600}
PASSING |= {11601, 11602, 13388, 13435, 13436, 14031, 16500}

# Scrapy's root logger takes every level, so the driver would format each command only to drop it.
if not (driver_log := logging.getLogger("pymongo")).level:
    driver_log.setLevel(logging.INFO)


def _timeouts(url: str) -> dict[str, Any]:
    seconds = {"serverSelectionTimeoutMS": CONNECT_TIMEOUT, "socketTimeoutMS": ANSWER_TIMEOUT}
    return {name: 1000 * value for name, value in seconds.items() if name.lower() not in url.lower()}


def _cause(error: errors.PyMongoError) -> str:
    details = error.details if isinstance(error, errors.OperationFailure) else None
    return str((details or {}).get("errmsg") or error).partition(" (configured timeouts")[0]


def _problem(code: int | None, message: str) -> Outage | FetchError:
    return Outage(message) if code in PASSING else FetchError(Reason.CODE_ERROR, message)


@contextmanager
def connected(url: str, what: str) -> Iterator[database.Database[Any]]:
    """The database that a URL names, through a blocking client whose errors are JobErrors."""
    address = public_address(url, what)
    try:
        client: pymongo.MongoClient[Any] = pymongo.MongoClient(url, connect=False, **_timeouts(url))
        named = client.get_default_database()
    except (errors.PyMongoError, ValueError, OSError):  # the message may quote the password
        raise JobError(f"{what} is wrong: expected mongodb://host/database, with valid options") from None
    try:
        with client:
            yield named
    except errors.PyMongoError as error:
        raise JobError(f"cannot use MongoDB at {address}: {_cause(error)}") from None


class Mongo(Database):
    name = "mongodb"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._url = job.options.mongo_url or ""
        self._collection_name = job.options.mongo_collection or job.options.scrapy.spider
        self.place = f"MongoDB at {public_address(self._url, 'LARBIN_MONGO_URL')}"
        with connected(self._url, "LARBIN_MONGO_URL") as named:
            if not named.write_concern.acknowledged:
                raise JobError("LARBIN_MONGO_URL has w=0, with which writes are lost unnoticed")
            # This matches nothing, but unlike a ping it needs the right to write.
            named[self._collection_name].update_one({"_id": {"$in": []}}, {"$set": {"url": None}})

    async def open(self) -> None:
        self._client: pymongo.AsyncMongoClient[Any] = pymongo.AsyncMongoClient(
            self._url, **_timeouts(self._url)
        )
        # Without the journal, a server that is killed forgets its last confirmed writes.
        concern = pymongo.WriteConcern(**{"j": True} | self._client.write_concern.document)
        self._collection = self._client.get_default_database(write_concern=concern)[self._collection_name]

    def encode(self, key: str, fields: dict[str, Any]) -> bytes:
        try:
            data = bson.encode({"_id": key, **fields}, codec_options=CODEC)
        except (bson.errors.BSONError, OverflowError) as error:
            raise ValueError(error) from None
        if len(data) > LARGEST_DOCUMENT:
            raise FetchError(Reason.TOO_BIG, f"its {len(data):,} bytes are over the limit of 16 MiB")
        return data

    async def send(self, batch: Sequence[EncodedItem]) -> Problems:
        upserts = [
            pymongo.ReplaceOne[Any]({"_id": d.key}, RawBSONDocument(d.data), upsert=True) for d in batch
        ]
        try:
            await self._collection.bulk_write(upserts, ordered=False)
        except errors.BulkWriteError as error:
            for unconfirmed in error.details["writeConcernErrors"]:
                if unconfirmed["code"] in PASSING:
                    raise Outage(unconfirmed["errmsg"]) from None
                raise JobError(f"cannot write to {self.place}: {unconfirmed['errmsg']}") from None
            return {
                failed["index"]: _problem(failed["code"], failed["errmsg"])
                for failed in error.details["writeErrors"]
            }
        except errors.DocumentTooLarge as error:  # with its key
            raise FetchError(Reason.TOO_BIG, str(error)) from None
        except errors.ConnectionFailure as error:
            raise Outage(_cause(error)) from None
        except errors.PyMongoError as error:
            if isinstance(error, errors.OperationFailure) and error.code not in NOT_ALLOWED:
                raise _problem(error.code, _cause(error)) from None
            raise JobError(f"cannot write to {self.place}: {_cause(error)}") from None
        return {}

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._client.close(), 1)
