"""The same command on any number of machines."""

import os

from settings.default import *  # noqa: F403

LARBIN_FRONTIER = "redis"
REDIS_URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0")
