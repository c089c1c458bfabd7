"""Commit ``spider.state`` with the requests that changed it. Scrapy loads it from its usual file."""

from __future__ import annotations

import pickle
from base64 import b64decode, b64encode
from pathlib import Path

from scrapy import Spider

from larbinpack.core.run import Run
from larbinpack.errors import JobError
from larbinpack.stores.tables import SPIDER_STATE


class SpiderState:
    def __init__(self, run: Run, spider: Spider) -> None:
        self._tables, self._spider = run.tables, spider
        file = Path(run.options.scrapy.jobdir, "spider.state")
        self._saved = b64decode(run.store.value(SPIDER_STATE) or "")
        if self._saved:
            file.write_bytes(self._saved)
        elif run.is_resumed:
            file.unlink(missing_ok=True)

    def save(self) -> None:
        if (state := getattr(self._spider, "state", None)) is None:
            return
        if isinstance(state, dict) and "feed_batch_ids" in state:
            state = {key: value for key, value in state.items() if key != "feed_batch_ids"}  # see Feeds
        try:
            pickled = pickle.dumps(state, protocol=4)
        except Exception as error:
            raise JobError(f"spider.state cannot be stored: {error}") from None
        if pickled != self._saved:
            self._saved = pickled
            self._tables.put_value(SPIDER_STATE, b64encode(pickled).decode())
