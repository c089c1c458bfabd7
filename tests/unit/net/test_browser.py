"""Real Chromium, our real client and a real server."""

import asyncio
import re
import select
import socket
import threading
from dataclasses import replace

import pytest

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.net.browser.browser import Browser, BrowserSettings
from larbinpack.net.browser.chromium import find_chromium
from larbinpack.net.client import Client, ClientSettings
from larbinpack.net.dns import Resolver
from larbinpack.net.messages import Request
from larbinpack.urls.reach import Reach
from tests.support.web import Reply, free_port, moved

SETTINGS = BrowserSettings(tabs=2, timeout=15, scrolls=3)
SHOW = "const show = text => app.append(text + ' '), load = url => fetch(url).then(r => r.text());"


def app(script, markup=""):
    return f"<!doctype html><title>App</title><div id=app></div>{markup}<script>{SHOW}{script}</script>"


def script(text):
    return Reply(text, headers={"Content-Type": "text/javascript"})


def shown(rendered):
    return re.search(r'<div id="app">(.*?)</div>', rendered.fetched.body.decode(), re.DOTALL)[1].split()


class Reader:
    def __init__(self, settings):
        self.loop, self.resolver = asyncio.new_event_loop(), Resolver()
        self.client, self.browser = Client(ClientSettings(), self.resolver), Browser(settings)
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(120)

    def render(self, url, turn=0.0, reach=Reach.PRIVATE, cookies=None):
        """Each request of the page waits ``turn`` seconds first."""

        async def fetch(request):
            await asyncio.sleep(turn)
            return await self.client.fetch(request)

        async def both():
            plain = await self.client.fetch(Request(url, {}, Reach.PRIVATE))
            return await self.browser.render(plain, fetch, reach, cookies)

        return self.run(both())

    def failure(self, url, **options):
        with pytest.raises(FetchError) as caught:
            self.render(url, **options)
        return caught.value

    def close(self):
        self.loop.call_soon_threadsafe(self.client.close)
        self.run(self.browser.close())
        self.run(self.resolver.close())
        self.loop.call_soon_threadsafe(self.loop.stop)


@pytest.fixture(scope="module")
def reader():
    reader = Reader(SETTINGS)
    yield reader
    reader.close()


@pytest.fixture
def configure(reader, monkeypatch):
    """Change settings without starting another Chromium."""
    return lambda **changes: monkeypatch.setattr(reader.browser, "_settings", replace(SETTINGS, **changes))


def test_only_scripts_styles_and_data_are_loaded_and_the_first_two_once(web, reader):
    markup = """<link rel=stylesheet href=/a.css><link rel=prefetch href=/next><link rel=icon href=/i.ico>
        <img src=/a.png><video src=/a.mp4 autoplay></video><iframe src=/frame></iframe>
        <noscript>Turn it on</noscript><script defer src=/old.js></script>"""
    web["/a"] = web["/b"] = Reply(app("", markup), headers={"ETag": '"shell"'})
    style = (
        "@font-face { font-family: f; src: url(/f.woff) } body { font-family: f; background: url(/b.png) }"
    )
    web["/a.css"] = Reply(style, headers={"Content-Type": "text/css"})
    web["/old.js"] = moved("/a.js")
    web["/a.js"] = script("""
        navigator.sendBeacon('/beacon'); fetch('/report', {keepalive: true}); new EventSource('/events');
        fetch('/data', {method: 'POST', body: 'é' + location.pathname}).then(r => r.text()).then(show)""")
    web["/data"] = lambda hit: Reply(hit.body)
    first, second = reader.render(web.url("/a")), reader.render(web.url("/b"))
    assert (shown(first), shown(second)) == (["é/a"], ["é/b"])
    assert sorted(web.asked()) == ["/a", "/a.css", "/a.js", "/b", "/data", "/data", "/old.js"]
    assert b"Turn it on" not in first.fetched.body and b"Etag" not in first.fetched.headers


def test_nothing_leaves_but_through_the_client(web, reader):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        there, port = f"127.0.0.1:{tcp.getsockname()[1]}", udp.getsockname()[1]
        markup = f"""<link rel=preconnect href=http://{there}><link rel=prefetch href=http://{there}/>
            <script type=speculationrules>{{"prefetch": [{{"urls": ["/next", "http://{there}/"]}}]}}</script>"""
        web["/"] = app(
            f"""new WebSocket('ws://{there}/').onerror = () => show('refused');
            open('http://{there}/');
            navigator.serviceWorker.register('/worker.js');
            load('http://{there}/').catch(() => show('guarded'));
            new Worker(URL.createObjectURL(new Blob(["new WebSocket('ws://{there}/')"])));
            setTimeout(() => {{
              const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:127.0.0.1:{port}'}}]}});
              peer.createDataChannel(''); peer.setLocalDescription();
            }});
            setTimeout(() => {{}}, 700)""",
            markup,
        )
        rendered = reader.render(web.url(), reach=Reach.PUBLIC)
        assert sorted(shown(rendered)) == ["guarded", "refused"]
        assert [error.reason for error in rendered.missing] == [Reason.PRIVATE_ADDRESS]
        assert select.select([tcp, udp], [], [], 0)[0] == [] and web.asked() == ["/"]


def test_workers_and_other_origins_load_as_in_a_browser(web, reader):
    api = web.url("", "api.site")
    web["/"] = app(f"""new Worker('/worker.js').onmessage = message => show(message.data);
        fetch('{api}/open', {{headers: {{'X-Key': 'k'}}}}).then(r => r.text()).then(show);
        load('{api}/closed').then(show, () => show('unreadable')); setTimeout(() => {{}}, 800)""")
    web["/worker.js"] = script("fetch('/data').then(r => r.text()).then(postMessage)")
    web["/data"], web["/closed"] = "worked", "secret"
    web["/open"] = Reply(
        "open", headers={"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
    )
    assert sorted(shown(reader.render(web.url()))) == ["open", "unreadable", "worked"]


def test_waiting_for_a_turn_is_no_timeout_for_us_or_the_page(web, reader, configure):
    web["/data"] = "data"
    web["/"] = app("fetch('/data', {signal: AbortSignal.timeout(1000)}).then(r => r.text()).then(show)")
    reader.render(web.url())  # so that a tab is ready
    configure(timeout=3)
    assert shown(reader.render(web.url(), turn=3.5)) == ["data"]


def test_late_content_is_awaited_but_clocks_and_polling_are_not(web, reader):
    web["/"] = app("""setTimeout(() => load('/late').then(show), 600);
        setInterval(() => load('/poll?t=' + Date.now()).then(() => document.title = Date.now()), 40)""")
    web["/late"] = "late"
    assert shown(reader.render(web.url())) == ["late"]
    assert len([path for path in web.asked() if path.startswith("/poll")]) == 3


def test_wait_for_overrides_settling(web, reader, configure):
    web["/"] = app(
        "load('/never'); let n = 0; setInterval(() => ++n == 5 && (app.innerHTML = '<b></b>'), 100)"
    )
    web["/never"], web["/empty"] = Reply(wait=60), app("")
    configure(wait_for="#app b")
    assert shown(reader.render(web.url())) == ["<b></b>"]
    configure(wait_for="#app b", timeout=2)
    assert "nothing matched wait_for (#app b)" in reader.failure(web.url("/empty")).detail
    configure(wait_for="b[")
    with pytest.raises(JobError, match="not a CSS selector"):
        reader.render(web.url("/empty"))


@pytest.mark.parametrize(("last", "expected", "has_more"), [(2, 3, False), (99, 4, True)])
def test_scrolling_loads_content_up_to_a_limit(web, reader, last, expected, has_more):
    web.otherwise = lambda hit: hit.path[1:]
    web["/"] = app(
        f"""let n = 0;
        new IntersectionObserver(([entry]) => entry.isIntersecting && n <= {last} && load('/' + n++)
          .then(text => {{ show(text); app.style.height = n * 1500 + 'px' }})).observe(end)""",
        "<p id=end>End</p>",
    )
    rendered = reader.render(web.url())
    numbers = re.search(rb'px;">(.*?)</div>', rendered.fetched.body)[1].split()
    assert (len(numbers), rendered.has_more) == (expected, has_more)


def test_a_page_that_lacks_data_for_a_passing_reason_fails(web, reader):
    web["/"] = app("show('menu'); load(location.search.slice(1)).then(show, () => {})")
    web.otherwise = web.routes["/"]
    web["/busy"], web["/gone"] = Reply(status=503), Reply("none", 404)
    error = reader.failure(web.url("/?/busy"))
    assert (error.reason, error.status) == (Reason.HTTP_ERROR, 503) and "/busy" in error.detail
    assert shown(reader.render(web.url("/?/gone"))) == ["menu", "none"]
    port = free_port()
    assert reader.failure(web.url(f"/?//site.localhost:{port}/")).reason == Reason.NO_CONNECTION
    assert reader.failure(web.url(f"/?//api.localhost:{port}/")).reason == Reason.NO_CONNECTION
    web["/tracked"] = app("show('menu')", f"<script src=//tracker.localhost:{port}/></script>")
    without_tracker = reader.render(web.url("/tracked"))
    assert shown(without_tracker) == ["menu"] and "tracker" in without_tracker.missing[0].url


def test_a_page_that_hangs_or_crashes_costs_only_itself(web, reader, configure):
    web["/hangs"], web["/"] = app("for (;;);"), app("show('fine')")
    web["/crashes"] = app("for (const kept = []; ; ) kept.push(new Array(1e7).fill(0.5))")
    assert "crashed" in reader.failure(web.url("/crashes")).detail
    assert shown(reader.render(web.url())) == ["fine"]
    configure(timeout=1)
    assert reader.failure(web.url("/hangs")).reason == Reason.TOO_COSTLY
    configure()
    assert shown(reader.render(web.url())) == ["fine"]


def test_a_script_that_leaves_the_page_is_a_redirect(web, reader):
    web["/"] = app("location.replace('/new#/route')")
    fetched = reader.render(web.url()).fetched
    assert (fetched.status, fetched.header(b"Location")) == (302, web.url("/new#/route"))
    assert web.asked() == ["/"]


def test_routes_shadow_trees_dialogs_and_cookies(web, reader):
    web["/"] = app(
        """alert('hello'); show(location.hash); show(document.cookie);
        host.attachShadow({mode: 'closed'}).innerHTML = '<h1>Before <slot></slot></h1>';
        history.replaceState(null, '', '/deep/page')""",
        "<p id=host>light</p>",
    )
    assert shown(reader.render(web.url("/#/one", "routes"))) == ["#/one"]
    rendered = reader.render(web.url("/#/two", "routes"), cookies={"name": "value"})
    assert shown(rendered) == ["#/two", "name=value"]
    assert b"<h1>Before <slot>light</slot></h1>" in rendered.fetched.body
    assert f'<base href="{web.url("/deep/page", "routes")}">'.encode() in rendered.fetched.body


def test_a_missing_chromium_is_named_with_its_remedy(monkeypatch, tmp_path):
    with pytest.raises(JobError, match="LARBIN_BROWSER is 'nowhere'"):
        find_chromium("nowhere")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    with pytest.raises(JobError, match="playwright install"):
        find_chromium()
