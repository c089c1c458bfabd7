"""Requests as the bytes that the store keeps. The first byte says which kind of record it is.

``[``, ``+``  a link of the larbin spider, which reads and writes these itself
``P``         a pickled request, in a store that only this process writes
``J``         a request as JSON, in a shared store
``R``         the number of a request that stays in RAM, when nothing is resumed
"""

from __future__ import annotations

import pickle
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import Any
from uuid import UUID

import orjson
from itemadapter import ItemAdapter
from scrapy import Request, Spider
from scrapy.http.request import NO_CALLBACK

from larbinpack.errors import JobError
from larbinpack.stores.base import Store
from larbinpack.stores.migration import unpickle
from larbinpack.urls.parse import without_credentials

_IMMUTABLE = {str, int, float, bool, bytes, type(None)}
_DEFAULTS = {"method": "GET", "encoding": "utf-8"}


class Records:
    def __init__(self, spider: Spider, store: Store, ram_budget: int) -> None:
        self._spider, self._store, self._ram_budget = spider, store, ram_budget
        self._in_ram: dict[bytes, Request] = {}
        self._numbers = count()

    def encode(self, request: Request) -> bytes:
        # Without a JOBDIR, spiders count on getting the very objects back that they put in a request.
        if not self._store.durable and (
            len(self._in_ram) < self._ram_budget // 4 or not self._is_plain(request)
        ):
            record = b"R%d" % next(self._numbers)
            self._in_ram[record] = request
            return record
        try:
            fields = self._fields(request)
            if not self._store.is_private:
                return b"J" + orjson.dumps(_to_json(fields))
            return b"P" + pickle.dumps(fields, protocol=5)
        except Exception as error:
            url = without_credentials(request.url)
            raise JobError(
                f"the request for {url} cannot be stored in {self._store.place}: {error}"
            ) from None

    def decode(self, record: bytes) -> Request:
        if record[0] == ord("R"):
            return self._in_ram[record]
        try:
            is_pickle = record[0] == ord("P") and self._store.is_private
            fields = unpickle(record[1:]) if is_pickle else _from_json(orjson.loads(record[1:]))
            for name in ("callback", "errback"):
                if name in fields:
                    fields[name] = getattr(self._spider, fields[name]) if fields[name] else NO_CALLBACK
            kind = self._class(fields.pop("class")) if "class" in fields else Request
            return kind(**fields)
        except Exception as error:
            raise JobError(f"a request in {self._store.place} no longer fits the spider: {error}") from None

    def release(self, record: bytes) -> None:
        self._in_ram.pop(record, None)

    def _fields(self, request: Request) -> dict[str, Any]:
        fields = {
            name: value
            for name in request.attributes
            if (value := getattr(request, name)) != _DEFAULTS.get(name)
            and (value or name not in Request.attributes)
        }
        for name in fields.keys() & {"callback", "errback"}:
            if (method := self._method_name(fields[name])) is None:
                raise ValueError(f"its {name} is not a method of the spider")
            fields[name] = method
        if "headers" in fields:
            fields["headers"] = dict(request.headers.items())
        if type(request) is not Request:
            fields["class"] = _path_of(type(request))
        return fields

    def _method_name(self, method: Any) -> str | None:
        if method is NO_CALLBACK:
            return ""
        if getattr(method, "__self__", None) is not self._spider:
            return None
        if getattr(self._spider, method.__name__, None) == method:
            return str(method.__name__)
        return next((name for name in dir(self._spider) if getattr(self._spider, name, None) == method), None)

    def _class(self, path: str) -> type[Request]:
        kind = _loaded_class(path)
        if not issubclass(kind, Request):
            raise ValueError(f"{path} is not a kind of request")
        return kind

    def _is_plain(self, request: Request) -> bool:
        values = (*request.meta.values(), *request.cb_kwargs.values())
        methods = filter(None, (request.callback, request.errback))
        return (
            type(request) is Request
            and all(type(value) in _IMMUTABLE for value in values)
            and all(self._method_name(method) is not None for method in methods)
        )


# JSON for what spiders put in requests. A value that JSON lacks becomes {"$": kind, "value": ...}.

_TAGGED: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (lambda value: [list(pair) for pair in value.items()], dict),
    int: (str, int),
    float: (str, float),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
}
_BY_TAG = {kind.__name__: restore for kind, (_, restore) in _TAGGED.items()}


def _to_json(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (str, bool) or (kind in (int, float) and abs(value) < 1 << 63):
        return value
    if kind is list:
        return list(map(_to_json, value))
    if kind is dict and all(type(key) is str and key != "$" for key in value):
        return {key: _to_json(inner) for key, inner in value.items()}
    if kind in _TAGGED:
        return {"$": kind.__name__, "value": _to_json(_TAGGED[kind][0](value))}
    if ItemAdapter.is_item(value) and not isinstance(value, dict):
        return {"$": _path_of(kind), "value": _to_json(dict(ItemAdapter(value)))}
    raise ValueError(f"it holds a {kind.__name__}, and workers share only plain data and items")


def _from_json(value: Any) -> Any:
    if type(value) is list:
        return list(map(_from_json, value))
    if type(value) is not dict:
        return value
    if "$" not in value:
        return {key: _from_json(inner) for key, inner in value.items()}
    tag, inner = value["$"], _from_json(value["value"])
    if tag in _BY_TAG:
        return _BY_TAG[tag](inner)
    if not ItemAdapter.is_item_class(kind := _loaded_class(tag)):
        raise ValueError(f"{tag} is not a kind of item")
    return kind(**inner)


def _path_of(kind: type) -> str:
    path = f"{kind.__module__}:{kind.__qualname__}"
    if "<locals>" in path:
        raise ValueError(f"the class {kind.__name__} is defined inside a function")
    return path


def _loaded_class(path: str) -> type:
    """Stored text never makes us import anything."""
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        raise ValueError(f"the class {path} is not imported")
    return found
