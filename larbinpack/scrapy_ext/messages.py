"""Between our client's requests and answers, and Scrapy's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.http import Headers, HtmlResponse, Response, TextResponse
from scrapy.responsetypes import responsetypes

from larbinpack.job.in_flight import InFlight, Target
from larbinpack.net import messages
from larbinpack.net.messages import Fetched
from larbinpack.urls.parse import normalize

LINK = "larbin_download"  # meta: a LinkDownload
# The core follows redirects, retries and judges statuses itself. Its URLs are a browser's already.
AS_THE_CORE_WANTS = dict.fromkeys(
    ["handle_httpstatus_all", "dont_redirect", "dont_retry", "verbatim_url"], True
)


@dataclass(slots=True)
class LinkDownload:
    """What goes with a link, or its robots.txt, through the project's middlewares."""

    request: messages.Request
    target: Target
    flight: InFlight | None
    fetched: Fetched | None = None  # if our handler has downloaded it

    def __deepcopy__(self, memo: object) -> LinkDownload:
        return self


def response_of(fetched: Fetched, request: Request | None) -> Response:
    headers = Headers(fetched.headers)
    kind = responsetypes.from_args(headers=headers, url=fetched.url, body=fetched.body)
    if not fetched.content_type and issubclass(kind, TextResponse):
        kind = HtmlResponse
    details: dict[str, Any] = {
        "flags": ["dataloss"] if fetched.is_partial else [],
        "certificate": fetched.certificate,
        "ip_address": ip_address(fetched.address) if fetched.address else None,
        "protocol": f"HTTP/{fetched.version}",
    }
    return kind(fetched.url, fetched.status, headers, fetched.body, request=request, **details)


def size_of(response: Response) -> int:
    """With ``meta["body_file"]``, a response has no body to ask for."""
    file = getattr(response, "body_file", None)
    return Path(file).stat().st_size if file else len(response.body)


def fetched_of(response: Response, downloaded: Fetched | None = None) -> Fetched:
    """``downloaded`` is what our client brought, before the middlewares saw it."""
    is_proxied = response.request is not None and response.request.meta.get("proxy")
    return replace(
        downloaded or Fetched("", 0, {}, size=len(response.body), is_partial="dataloss" in response.flags),
        url=normalize(response.url) or response.url,
        status=response.status,
        headers=dict(response.headers.items()),
        body=response.body,
        address=str(response.ip_address) if response.ip_address and not is_proxied else None,
        response=response,
    )
