import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.servers import RedisServer
from tests.support.web import Web

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def web():
    server = Web()
    yield server
    server.stop()


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    made = Project(folder)
    yield made
    for run in made.runs:
        run.kill()


@pytest.fixture
def redis_server(tmp_path):
    (folder := tmp_path / "redis").mkdir()
    server = RedisServer(folder)
    server.start()
    yield server
    server.kill()
