"""What an open status page costs a crawl: ``python -m benchmarks.status_page [PAGES [ROUNDS]]``.

Crawls with the server off and with the page open take turns, and their medians are compared.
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


def main(pages=20_000, rounds=5):
    isolate()
    closed, opened = [], []
    with Lab() as lab:
        lab.crawl(CLOSESPIDER_ITEMCOUNT=1, LARBIN_STATUS_PORT=PORT)  # so that nobody pays for compiling
        for _ in range(rounds):
            closed.append(lab.crawl(CLOSESPIDER_ITEMCOUNT=pages))
            print(f"server off  {closed[-1]}", flush=True)
            result, polls = watched(lab, CLOSESPIDER_ITEMCOUNT=pages)
            opened.append(result)
            print(f"page open   {result}, {polls} polls", flush=True)
    off, on = (statistics.median(result.ms_per_page for result in each) for each in (closed, opened))
    print(f"CPU per page: {off:.3f} ms with no server, {on:.3f} ms with the page open ({on / off - 1:+.1%})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
