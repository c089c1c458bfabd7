"""Where a crawl's output goes, in words that hold no password."""

import re

from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter

from larbinpack.options import Options
from larbinpack.outputs import OUTPUTS

# Wider than a URL's user part, since people leave slashes in secrets and put secrets in queries.
_SECRETS = re.compile(r"(?<=://).*@|\?.*", re.DOTALL)


def feeds_of(crawler: Crawler) -> list[str]:
    """A feed in batches goes by its template."""
    exporter = crawler.get_extension(FeedExporter)
    return [
        slot.uri_template if slot.feed_options["batch_item_count"] else slot.uri
        for slot in (exporter.slots if exporter else ())
    ]


def destinations(crawler: Crawler, options: Options) -> list[str]:
    others = [getattr(options, name) for name in (*OUTPUTS, "audit", "seed_report")]
    others += options.packed_feeds
    others.append(options.specific and options.specific_dir)
    places = [place for place in (*feeds_of(crawler), *others) if isinstance(place, str)]
    return [_SECRETS.sub("", place) if "://" in place else place for place in places]
