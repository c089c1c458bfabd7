"""All that is known of earlier formats. Commands and ``since`` read them as they are; a run converts them.

Format 2 added two queues, and fields at the end of clocks and links, which have defaults. In format 1, a
link that was being retried was stored as a Request; it becomes a link again as it is read.

Format 3 adds the record of gaps, more such fields, and an index of the times at which pages are due. Any
further table of rows needs no conversion, since one that is absent reads as empty.
"""

import io
import pickle
import pickletools
from base64 import b64decode
from collections.abc import Mapping
from itertools import islice
from typing import IO, Any

import orjson

import larbinpack
from larbinpack.errors import Reason
from larbinpack.stores.base import FORMAT, Batch, Store
from larbinpack.stores.tables import ANSWERED, ROBOTS, RULES

SLICE = 5000
_LINK = "larbin_link"  # the key of meta that held the link
_STATUS_DEFAULTS: dict[str, Any] = {
    "is_paused": False,
    "verdict": "",
    "is_complete": False,
    "unchanged": 0,
    "retried": {},  # format 2
    "left": {},
    "examples": {},
    "held": {},
    "refresh": {},
    "failed_tries": {},
    "is_at_limit": False,  # format 3
}


def convert(store: Store) -> None:
    """Call this once nothing can refuse the run. It may be cut short, and called again."""
    if store.version < FORMAT:
        origins = iter({key.partition(" ")[0] for key, _ in store.raw_rows(ROBOTS.name)})
        while some := dict.fromkeys(islice(origins, SLICE), b"true"):
            store.commit(Batch(rows={ANSWERED.name: some}))
        # What these files say of the use of pages was not kept, so they are read again.
        files = ((key, orjson.dumps(row | {"expires": 0})) for key, row in store.rows(ROBOTS))
        while some := dict(islice(files, SLICE)):
            store.commit(Batch(rows={ROBOTS.name: some}))
        if rules := rules_in(store):
            store.set_values({RULES: rules})
    store.set_format()
    store.version = FORMAT


def rules_in(store: Store) -> dict[str, Any]:
    """The rules of the last run. That format 1 forbade ``.js`` was its default, and not the user's choice."""
    rules = store.value(RULES) or {}
    if store.version == 1 and ".js" in (forbidden := rules.get("LARBIN_FORBIDDEN_EXTENSIONS", ())):
        forbidden.remove(".js")
    implied = {"LARBIN_NOFOLLOW": "obey", "LARBIN_ALLOW_ACTIONS": None, "LARBIN_PAGES": "all"}
    return implied | rules if rules else {}


def status_in(row: Mapping[str, Any]) -> dict[str, Any]:
    """A run's row in STATUS. Before format 3, what robots.txt forbids was counted as a failure."""
    status = _STATUS_DEFAULTS | dict(row)
    status["failures"] = dict(status["failures"])
    if forbidden := status["failures"].pop(Reason.FORBIDDEN_ROBOTS, 0):
        status["skipped"] = status["skipped"] | {Reason.FORBIDDEN_ROBOTS.value: forbidden}
    return status


class _Unpickler(pickle.Unpickler):
    """A pickle names the module that a class was in. Ours are found by their public names instead."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("larbinpack.") and name in larbinpack.__all__:
            return getattr(larbinpack, name)
        return super().find_class(module, name)


def unpickle(source: IO[bytes] | bytes) -> Any:
    return _Unpickler(io.BytesIO(source) if isinstance(source, bytes) else source).load()


def link_in(record: bytes) -> bytes | None:
    """The record of a queued link, or None for a project's own request. Nothing is unpickled."""
    if record[0] in b"[+":
        return record
    if _LINK.encode() not in record:
        return None
    if record.startswith(b"J"):
        tagged = orjson.loads(record[1:]).get("meta", {}).get(_LINK)
        return b64decode(tagged["value"]) if tagged else None
    values = (value for _, value, _ in pickletools.genops(record[1:]) if isinstance(value, str | bytes))
    return next((value for value in values if isinstance(value, bytes)), None) if _LINK in values else None
