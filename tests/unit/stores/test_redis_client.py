"""Redis as people run it: behind TLS and an ACL, demoted, busy, loading, or watched by Sentinels."""

import threading
from contextlib import contextmanager, suppress

import pytest
import redis
import trustme
from scrapy.settings import Settings

from larbinpack.errors import JobError
from larbinpack.stores.base import Batch, Fenced, Outage
from larbinpack.stores.redis import RedisStore
from tests.support.project import wait_until
from tests.support.servers import RedisCluster, Sentinel, Servers, WatchedRedis
from tests.support.web import free_port

PASSWORD = "hunter2"
USER = ["crawler", "on", f">{PASSWORD}", "~larbin:*", "+@all", "-@dangerous"]


def open_store(settings):
    store = RedisStore(Settings(settings), "job", "larbin")
    store.set_format()
    return store


def note(store, value):
    store.commit(Batch(rows={"t": {"key": value}}))


def read(store):
    return store.raw_values("t", ["key"])[0]


def succeeds(call, *args):
    with suppress(Outage):
        call(*args)
        return True


@pytest.fixture
def servers(tmp_path):
    with Servers(tmp_path) as made:
        yield made


@contextmanager
def demoted(server):
    server.ask("REPLICAOF", "127.0.0.1", server.port)
    yield "read only"
    server.ask("REPLICAOF", "NO", "ONE")


@contextmanager
def short_of_replicas(server):
    server.client.config_set("min-replicas-to-write", 1)
    yield "NOREPLICAS"
    server.client.config_set("min-replicas-to-write", 0)


@contextmanager
def meanwhile(server, *command):
    def run():
        with suppress(redis.ResponseError):
            server.ask(*command)

    def is_refused():
        try:
            server.client.exists("key")
        except redis.RedisError:
            return True

    (thread := threading.Thread(target=run)).start()
    wait_until(is_refused)
    yield
    thread.join()


@contextmanager
def busy(server):
    server.client.config_set("busy-reply-threshold", 10)
    with meanwhile(server, "EVAL", "while true do end", 0):
        yield "BUSY"
        server.client.script_kill()


@contextmanager
def loading(server):
    server.client.config_set("key-load-delay", 1000, "loading-process-events-interval-bytes", 1024)
    server.ask("DEBUG", "POPULATE", 1000)
    with meanwhile(server, "DEBUG", "RELOAD"):
        yield "loading"


@pytest.mark.parametrize("trouble", [demoted, short_of_replicas, busy, loading])
def test_an_outage_lasts_until_a_write_goes_through(servers, trouble):
    store = open_store((server := servers.add("--enable-debug-command", "yes")).settings)
    with trouble(server) as words:
        with pytest.raises(Outage, match=words):
            note(store, b"1")
        with pytest.raises(Outage):
            read(store)
    note(store, b"2")
    assert read(store) == b"2"


def test_lost_writes_are_noticed_however_quick_the_restart(servers):
    store = open_store((server := servers.add()).settings)
    server.client.save()
    note(store, b"1")
    server.kill()
    server.start()
    with pytest.raises(Fenced, match="lost its latest writes"):
        wait_until(lambda: succeeds(note, store, b"2"))


@pytest.fixture
def tls(tmp_path):
    """Server options, without the port, and the authority's file."""
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    files = ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-ca-cert-file", ca]
    return [*files, "--tls-auth-clients", "no"], ca


def check_guarded(settings, port, ca, caplog):
    url = f"rediss://crawler:{PASSWORD}@127.0.0.1:{port}"
    store = open_store(settings | {"REDIS_URL": f"{url}?ssl_ca_certs={ca}"})
    note(store, b"1")
    assert read(store) == b"1" and store.clear() and caplog.text.count("denies INFO") == 1
    wrong = {url: "certificate", f"{url.replace(PASSWORD, PASSWORD + '3')}?ssl_ca_certs={ca}": "password"}
    for url, words in wrong.items():
        with pytest.raises(JobError, match=words) as refusal:
            open_store(settings | {"REDIS_URL": url})
        assert PASSWORD not in str(refusal.value)


def test_tls_and_an_acl(servers, tls, caplog):
    options, ca = tls
    servers.add(*options, "--tls-port", port := free_port(), "--user", *USER)
    check_guarded({}, port, ca, caplog)


def test_tls_and_an_acl_on_a_cluster(tmp_path, tls, caplog):
    options, ca = tls
    more = [*options, "--tls-cluster", "yes", "--user", *USER]
    with RedisCluster(
        tmp_path, replicas=False, options=lambda: [*more, "--tls-port", free_port()]
    ) as cluster:
        check_guarded(cluster.settings, cluster.all[0].client.config_get("tls-port")["tls-port"], ca, caplog)


def test_tls_and_an_acl_behind_a_sentinel(servers, tls, caplog):
    options, ca = tls
    servers.add(*options, "--tls-port", port := free_port(), "--user", *USER)
    lines = [f"{name[2:]} {value}" for name, value in zip(options[::2], options[1::2], strict=True)]
    lines += [f"tls-port {(watcher := free_port())}", "tls-replication yes", "requirepass watch"]
    servers.add(*lines, f"sentinel monitor crawl 127.0.0.1 {port} 1", kind=Sentinel)
    settings = {"REDIS_SENTINELS": [("127.0.0.1", watcher)], "REDIS_SENTINEL_MASTER": "crawl"}
    check_guarded(settings | {"REDIS_SENTINEL_PARAMS": {"password": "watch"}}, free_port(), ca, caplog)


def test_a_command_that_is_denied_is_named(servers):
    server = servers.add("--user", *USER, "-@scripting")
    with pytest.raises(JobError, match=r"denies this user.*eval"):
        open_store({"REDIS_URL": f"redis://crawler:{PASSWORD}@127.0.0.1:{server.port}"})


def test_settings_that_do_not_fit_the_server(servers, tmp_path):
    lone = servers.add()
    watcher = servers.add(kind=Sentinel)
    sentinels = {"REDIS_SENTINELS": f"127.0.0.1:{watcher.port}", "REDIS_SENTINEL_MASTER": "crawl"}
    with RedisCluster(tmp_path / "cluster", replicas=False) as cluster:
        cases = [
            (cluster.settings | {"REDIS_CLUSTER": False}, "set REDIS_CLUSTER"),
            (lone.settings | {"REDIS_CLUSTER": True}, "Cluster mode is not enabled"),
            (cluster.settings | {"REDIS_DB": 2}, "only database 0"),
            (cluster.settings | sentinels, "name both"),
            (sentinels, "No master found for 'crawl'"),
            (sentinels | {"REDIS_SENTINEL_MASTER": None}, "set together"),
            (sentinels | {"REDIS_SENTINELS": "127.0.0.1:port"}, "REDIS_SENTINELS is wrong"),
            ({"REDIS_URL": f"http://:{PASSWORD}@127.0.0.1"}, "REDIS_URL or REDIS_PARAMS is wrong"),
        ]
        for settings, words in cases:
            with pytest.raises(JobError, match=words):
                open_store(settings)
        nodes = f"127.0.0.1:{lone.port},127.0.0.1:{cluster.all[0].port}"
        lone.kill()
        note(open_store({"REDIS_STARTUP_NODES": nodes}), b"1")
        assert read(open_store(cluster.settings)) == b"1"


@pytest.mark.slow
def test_a_planned_sentinel_failover_loses_no_confirmed_write(tmp_path):
    """The former primary goes on taking writes for several seconds."""
    with WatchedRedis(tmp_path) as watched:
        store, confirmed = open_store(watched.settings), []
        watched.sentinels[-1].client.sentinel_failover("crawl")

        def write_until_demoted():
            if succeeds(store.push_input, [line := b"%d" % len(confirmed)]):
                confirmed.append(line)
            return not watched.primary.is_primary

        wait_until(write_until_demoted)
        wait_until(lambda: succeeds(note, store, b"1"))
        assert confirmed and set(confirmed) <= set(store.read_input(100_000))
