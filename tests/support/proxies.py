"""HTTP proxies on loopback, which answer for one made-up site themselves."""

from functools import partial

from tests.support.web import Reply, Web, page

SITE = "http://far.invalid"


class Proxies:
    def __init__(self, count, pages):
        self.paths = ["/", *(f"/{number}" for number in range(pages))]
        self.password, self.robots = None, ""
        self.limited = set()  # the numbers of those that the site tells to come back in an hour
        self._servers = [Web() for _ in range(count)]
        self.urls = [f"http://127.0.0.1:{server.port}" for server in self._servers]
        for number, server in enumerate(self._servers):
            server.otherwise = partial(self._answer, number)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.stop()

    def asked(self, number):
        return [hit.path.removeprefix(SITE) for hit in self._servers[number].hits]

    def _answer(self, number, hit):
        path = hit.path.removeprefix(SITE)
        if hit.headers["Proxy-Authorization"] != self.password:
            return Reply(status=407)
        if path == "/robots.txt":
            return self.robots
        if number in self.limited:
            return Reply(status=429, headers={"Retry-After": 3600})
        return page(path, *self.paths[1:]) if path == "/" else page(path)
