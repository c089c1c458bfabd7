"""Real MongoDB and OpenSearch servers, as .ci/servers installs them. PYTEST_DONT_REWRITE"""

import contextlib
import http.client
import json
import os
import platform
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import pymongo
import pytest

from tests.support.project import ROOT, wait_until
from tests.support.servers import Started, require
from tests.support.web import free_port

SERVERS = ROOT / ".servers"
EMULATOR = ["qemu-x86_64", "-cpu", "max", "-L", "/usr/x86_64-linux-gnu"]
NOBODY = 65534
PASSWORD = "hunter2"


class Server(Started):
    def __init__(self):
        require((SERVERS / "installed").exists(), f"{self.name} (run .ci/servers)")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="larbin-server-")), free_port()
        self.process = None

    def __exit__(self, *error):
        if self.process:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self.folder)

    def _launch(self, command, **options):
        log = self.folder / "server.log"
        with log.open("w") as file:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=file, stderr=file, **options)
        wait_until(lambda: self.process.poll() is not None or self._answers(), 180)
        assert self.process.poll() is None, log.read_text()[-3000:]

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Mongo(Server):
    name = "MongoDB"

    def start(self):
        command = [*EMULATOR * (platform.machine() != "x86_64"), SERVERS / "bin/mongod", "--auth"]
        command += ["--bind_ip", "127.0.0.1", "--port", str(self.port), "--nounixsocket", "--dbpath", "."]
        self._launch([*command, "--setParameter", "enableTestCommands=1"])
        with pymongo.MongoClient("127.0.0.1", self.port) as first:
            first.admin.command("createUser", "crawler", pwd=PASSWORD, roles=["root"])
        self.client = pymongo.MongoClient(self.url("admin"))

    def _answers(self):
        with (
            contextlib.suppress(pymongo.errors.ConnectionFailure),
            pymongo.MongoClient("127.0.0.1", self.port, serverSelectionTimeoutMS=300) as client,
        ):
            return client.admin.command("ping")

    def url(self, database, password=PASSWORD):
        return f"mongodb://crawler:{password}@127.0.0.1:{self.port}/{database}?authSource=admin"

    def settings(self, name):
        return {"LARBIN_MONGO_URL": self.url(name)}

    def documents(self, name, collection="larbin"):
        return {document.pop("_id"): document for document in self.client[name][collection].find()}

    @contextlib.contextmanager
    def refusing(self, name, **how):
        """Hang up on every write to a database, or fail it in another way."""
        data = {"failCommands": ["update"], "namespace": f"{name}.larbin"} | (
            how or {"closeConnection": True}
        )
        self.client.admin.command("configureFailPoint", "failCommand", mode="alwaysOn", data=data)
        try:
            yield
        finally:
            self.client.admin.command("configureFailPoint", "failCommand", mode="off")


class OpenSearch(Server):
    name = "OpenSearch"

    def __init__(self, largest_request="100mb"):
        super().__init__()
        self._largest_request = largest_request

    def start(self):
        java = Path(require(shutil.which("java"), "java")).resolve()
        # It refuses to run as root, and another user may not be able to read the checkout.
        home, original = self.folder / "home", SERVERS / "libexec/opensearch"
        shutil.copytree(original, home, ignore=lambda folder, names: _unneeded(Path(folder), names))
        (home / "plugins").mkdir(exist_ok=True)
        user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        for path in [self.folder, *self.folder.rglob("*")] if user else ():
            os.chown(path, NOBODY, NOBODY)
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": 0,
            "http.max_content_length": self._largest_request,
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(java.parent.parent),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1 -XX:-AlwaysPreTouch",
            "OPENSEARCH_TMPDIR": str(self.folder),
        }
        command = [home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        self._launch(command, env=environment, **user)

    def _answers(self):
        with contextlib.suppress(OSError):
            return self.ask("GET", "/_cluster/health").get("status") == "green"

    def exchange(self, method, path, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.read(), reply.status

    def ask(self, method, path, body=None):
        return json.loads(self.exchange(method, path, body and json.dumps(body))[0])

    def settings(self, name):
        return {"LARBIN_ELASTIC_URL": f"http://127.0.0.1:{self.port}/{name}"}

    def documents(self, name):
        self.ask("POST", f"/{name}/_refresh")
        hits = self.ask("GET", f"/{name}/_search?size=10000").get("hits", {"hits": []})["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}

    @contextlib.contextmanager
    def refusing(self, name):
        """Refuse each item of a bulk request, as when the disk is nearly full."""
        block = "index.blocks.read_only_allow_delete"
        assert self.ask("PUT", f"/{name}", {"settings": {block: True}})["acknowledged"]
        try:
            yield
        finally:
            self.ask("PUT", f"/{name}/_settings", {block: None})


def _unneeded(folder, names):
    return [name for name in names if folder.name == "modules" and name != "transport-netty4"]


@pytest.fixture(scope="session")
def mongo():
    with Mongo() as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    with OpenSearch(largest_request="2mb") as server:
        yield server


@pytest.fixture(params=["mongo", "opensearch"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name():
    """Of a new database or index."""
    return f"test_{uuid4().hex}"
