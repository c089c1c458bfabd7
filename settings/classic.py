"""As near to larbin's shipped larbin.conf as is polite. Its two hash functions lose pages."""

from settings.default import *  # noqa: F403

LARBIN_SEEN = "classic"
LARBIN_DEDUP = "classic"
LARBIN_PAGES = "all"
LARBIN_SCOPE = "web"
LARBIN_DEPTH_IN_SITE = 5
LARBIN_DENY = r"[?=*]"
LARBIN_SITEMAPS = False
LARBIN_IP_DELAY = DOWNLOAD_DELAY = 60
CONCURRENT_REQUESTS = 100
DOWNLOAD_MAXSIZE = 8 << 20
RETRY_ENABLED = False
