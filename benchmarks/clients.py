"""CPU per download of our handler and of Scrapy's, with nothing parsed: ``python -m benchmarks.clients``."""

import json

from benchmarks.lab import Lab, isolate

HANDLERS = {
    "ours (httptools)": "larbinpack.components.handler.DownloadHandler",
    "Scrapy's aiohttp": "scrapy.core.downloader.handlers._aiohttp.AiohttpDownloadHandler",
    "Scrapy's Twisted": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler",
}

isolate()
for scheme in ("http", "https"):
    with Lab(scheme=scheme, hosts=200) as lab:
        for name, handler in HANDLERS.items():
            settings = {"DOWNLOAD_HANDLERS": json.dumps({scheme: handler}), "CONCURRENT_REQUESTS": 200}
            few, many = (
                lab.crawl("downloader", feed=None, CLOSESPIDER_PAGECOUNT=n, **settings) for n in (1000, 9000)
            )
            downloads = many.stat("response_received_count") - few.stat("response_received_count")
            print(
                f"{scheme:5} {name:17} {1000 * (many.cpu - few.cpu) / downloads:.2f} ms a download",
                flush=True,
            )
