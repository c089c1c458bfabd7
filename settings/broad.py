"""A long crawl of many hosts."""

from settings.default import *  # noqa: F403

LARBIN_SCOPE = "web"
LARBIN_DEPTH_IN_SITE = 5
LARBIN_MAX_HOST_PAGES = 10_000
LARBIN_HISTORY = False
CONCURRENT_REQUESTS = 2000
RETRY_TIMES = 1
JOBDIR = "job"
