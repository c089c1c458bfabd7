"""Real servers for the tests."""

import os
import shutil
import subprocess

import pytest
import redis

from tests.support.project import wait_until
from tests.support.web import free_port


def require(found, what):
    """Skip a test that needs what this machine lacks. In CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


class RedisServer:
    def __init__(self, folder):
        self._program = require(shutil.which("redis-server"), "redis-server")
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis("127.0.0.1", self.port, retry=None)
        self.settings = {"LARBIN_FRONTIER": "redis", "REDIS_URL": self.url}

    def start(self, *options):
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *options]
        self._process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self._process.kill()
        self._process.wait()
