"""All that is known of a link while it is visited. Each step fills in what the next ones need."""

from __future__ import annotations

from typing import cast

from larbinpack.crawling.budgets import PageBudget
from larbinpack.crawling.page import Page
from larbinpack.extract.document import Document, Wanted
from larbinpack.extract.sitemaps import Sitemap
from larbinpack.fetch.robots import RobotsFile
from larbinpack.job.in_flight import InFlight
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched, Request
from larbinpack.stores.tables import Record


class Visit:
    request: Request
    fetched: Fetched  # the browser's, if it has rendered the page
    plain: Fetched  # as the server sent it
    document: Document
    body_digest: int
    page: Page
    record: Record

    def __init__(self, flight: InFlight | None, link: Link, wanted: Wanted) -> None:
        """An answer that a subclass has asked for itself has no ``flight`` of ours."""
        self.flight, self.link, self.wanted = cast("InFlight", flight), link, wanted
        self.robots: RobotsFile | None = None
        self.charged: list[PageBudget] = []
        self.earlier: Record | None = None  # the page as it was last written
        self.must_be_whole = False  # a 304 would not do
        self.has_new_links = True  # unless a refresh knows that they were all followed
        self.listing: Sitemap | None = None  # if it is one
        self.source = link  # as what the page refers to inherits from it
        self.followed: set[str] = set()  # the kinds of reference that are followed as links
        self.queued: set[str] = set()  # the other references that are fetched
