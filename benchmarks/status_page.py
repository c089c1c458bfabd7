"""What an open status page costs a crawl: ``python -m benchmarks.status_page [PAGES [ROUNDS]]``.

Crawls with the server off and with the page open take turns. Start-up is measured apart and taken off,
and each crawl is compared with the one before it, as the machine's speed drifts.
"""

import statistics
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from benchmarks.lab import Lab, isolate

PORT = 8081  # the lab has a network of its own
POLL = 1.0  # as in the page's script


class Viewer(threading.Thread):
    """Asks what a browser does, over one connection: the page once, and then the figures."""

    def __init__(self):
        super().__init__()
        self.polls, self.done = 0, threading.Event()

    def run(self):
        while not self.done.wait(0.05):
            # Before the crawl listens, and once it has ended
            with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", PORT)) as connection:
                for path in ("/", "/page.css", "/page.js"):
                    self._get(connection, path)
                while not self.done.is_set():
                    self._get(connection, "/status.json")
                    self.polls += 1
                    self.done.wait(POLL)

    @staticmethod
    def _get(connection, path):
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        assert response.status == 200


def watched(lab, **settings):
    viewer = Viewer()
    viewer.start()
    try:
        result = lab.crawl(LARBIN_STATUS_PORT=PORT, **settings)
    finally:
        viewer.done.set()
        viewer.join()
    if not viewer.polls:
        sys.exit("the status page never answered")
    return result, viewer.polls


def start_up(lab, **settings):
    return statistics.median(lab.crawl(CLOSESPIDER_ITEMCOUNT=1, **settings).cpu for _ in range(5))


def main(pages=10_000, rounds=15):
    isolate()
    costs = []
    with Lab() as lab:
        plain, serving = start_up(lab), start_up(lab, LARBIN_STATUS_PORT=PORT)
        print(f"The server adds {serving - plain:.2f} CPU s to start-up", flush=True)
        for _ in range(rounds):
            off = lab.crawl(CLOSESPIDER_ITEMCOUNT=pages)
            on, polls = watched(lab, CLOSESPIDER_ITEMCOUNT=pages)
            costs.append((on.cpu - serving) / on.pages / ((off.cpu - plain) / off.pages) - 1)
            print(f"server off {off}\npage open  {on}, {polls} polls: {costs[-1]:+.1%}", flush=True)
    error = statistics.stdev(costs) / len(costs) ** 0.5
    print(f"The open page adds {statistics.mean(costs):+.1%} CPU a page (standard error {error:.1%})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
