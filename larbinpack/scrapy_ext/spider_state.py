"""Commit ``spider.state`` with the requests that changed it, and notice state that is kept elsewhere."""

from __future__ import annotations

import logging
import pickle
from base64 import b64decode, b64encode
from collections import deque
from pathlib import Path
from typing import Any

from scrapy import Spider

from larbinpack.errors import JobError
from larbinpack.job.job import Job
from larbinpack.scrapy_ext.settings import is_the_projects
from larbinpack.stores.migration import unpickle
from larbinpack.stores.tables import LOOSE_ATTRIBUTES, SPIDER_STATE

logger = logging.getLogger("larbinpack")

_CONTAINERS = (dict, list, set, deque)


class SpiderState:
    """Scrapy loads it from its usual file."""

    def __init__(self, job: Job, spider: Spider) -> None:
        self._tables, self._spider = job.tables, spider
        file = Path(job.options.scrapy.jobdir, "spider.state")
        self._saved = b64decode(job.store.value(SPIDER_STATE) or "")
        if self._saved:
            file.write_bytes(pickle.dumps(unpickle(self._saved), protocol=4))
        elif job.is_resumed:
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


class LooseState:
    """A callback may leave something on ``self`` for a later one. A resumed spider does not have it."""

    def __init__(self, job: Job, spider: Spider) -> None:
        self._tables, self._spider = job.tables, spider
        self._before: dict[str, Any] | None = None
        self._changed = set(() if job.had_finished else job.store.value(LOOSE_ATTRIBUTES) or ())
        if self._changed:
            names = ", ".join(f"self.{name}" for name in sorted(self._changed))
            job.doubt = (
                f"the spider's callbacks had changed {names}, which this resumed run began without."
                " Keep such things in self.state or in a request's cb_kwargs."
            )
            logger.warning("Items may lack something: %s", job.doubt)
        job.tables.put_value(LOOSE_ATTRIBUTES, sorted(self._changed))

    def begin(self) -> None:
        """Before the first callback. What the spider has set until then, it sets in every run."""
        if self._before is None:
            self._before = self._outline()

    def save(self) -> None:
        if (before := self._before) is not None:
            changed = {name for name, value in self._outline().items() if before.get(name) != value}
            if not changed <= self._changed:
                self._changed |= changed
                self._tables.put_value(LOOSE_ATTRIBUTES, sorted(self._changed))

    def _outline(self) -> dict[str, Any]:
        """Enough of each piece of plain data to see that it has changed. Counters only count."""
        classes = [kind for kind in type(self._spider).__mro__ if is_the_projects(kind)]
        attributes = {
            name: value for owner in (*classes[::-1], self._spider) for name, value in vars(owner).items()
        }
        return {
            name: (id(value), len(value)) if isinstance(value, _CONTAINERS) else value
            for name, value in attributes.items()
            if isinstance(value, (*_CONTAINERS, str)) and name != "state" and not name.startswith("__")
        }
