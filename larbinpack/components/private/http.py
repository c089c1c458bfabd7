"""The helpers that Scrapy's own download handlers share."""

from scrapy.utils._download_handlers import check_stop_download, get_proxy_headers, normalize_bind_address
from scrapy.utils._ssl import _make_ssl_context as make_ssl_context

__all__ = ["check_stop_download", "get_proxy_headers", "make_ssl_context", "normalize_bind_address"]
