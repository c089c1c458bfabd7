import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request, Spider
from scrapy.http import JsonRequest

from larbinpack.errors import JobError
from larbinpack.outputs.lines import repair_end
from larbinpack.scrapy_ext.records import Records


@dataclass
class Product:
    price: Decimal


class Shop(Spider):
    name = "shop"

    def detail(self, response): ...


SPIDER = Shop()


def records(durable=True, shared=False, budget=100):
    return Records(SPIDER, SimpleNamespace(durable=durable, is_private=not shared, place="the store"), budget)


@pytest.mark.parametrize("shared", [False, True])
def test_a_request_comes_back_whole(shared):
    meta = {"item": Product(Decimal("1.10")), "$": {1: (b"\0", {2})}, "at": datetime.now(UTC), "big": 1 << 70}
    request = JsonRequest(
        "http://a.test/",
        SPIDER.detail,
        data={"q": "é"},
        meta=meta,
        cb_kwargs={"n": 0},
        cookies={"a": "b"},
        priority=-3,
    )
    back = records(shared=shared).decode(records(shared=shared).encode(request))
    assert back.to_dict(spider=SPIDER) | {"id": 0} == request.to_dict(spider=SPIDER) | {"id": 0}


def test_without_a_jobdir_the_very_objects_come_back():
    codec, request = (
        records(durable=False, budget=0),
        Request("http://a.test/", lambda _: None, meta={"shared": []}),
    )
    assert codec.decode(codec.encode(request)) is request
    assert codec.encode(Request("http://a.test/", meta={"n": 1})).startswith(b"P"), "plain ones spill to disk"


def test_a_request_that_cannot_be_stored_is_an_error():
    with pytest.raises(JobError, match="callback is not a method of the spider"):
        records().encode(Request("http://a.test/", lambda _: None))


@pytest.mark.parametrize(
    "record",
    [
        b"P" + pickle.dumps({"url": "http://a.test/"}),
        b'J{"url": "http://a.test/", "class": "subprocess:Popen"}',
        b'J{"url": "http://a.test/", "meta": {"x": {"$": "subprocess:Popen", "value": {"args": "true"}}}}',
    ],
)
def test_a_shared_store_cannot_make_us_run_anything(record):
    with pytest.raises(JobError):
        records(shared=True).decode(record)


@given(
    st.lists(st.sampled_from(['1,"a\n""b""\n"\r\n', "2,plain\r\n", '"\n",x\r\n']), min_size=1, max_size=5),
    st.data(),
)
def test_a_csv_cut_anywhere_is_mended_to_whole_rows(tmp_path_factory, rows, data):
    path, text = tmp_path_factory.getbasetemp() / "torn.csv", "".join(rows)
    cut = data.draw(st.integers(0, len(text)))
    path.write_bytes(text[:cut].encode())
    repair_end(path, torn=True, quoted=True)
    whole = max(length for n in range(len(rows) + 1) if (length := len("".join(rows[:n]))) <= cut)
    assert path.read_bytes() == text[:whole].encode()
