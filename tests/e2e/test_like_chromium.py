"""One table of small pages and odd answers. Plain Chromium and a crawl must find the same words in each."""

import gzip
import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import brotli
import pytest
from playwright.sync_api import sync_playwright

from larbinpack.net.browser.chromium import find_chromium
from tests.support.servers import require
from tests.support.web import Reply, moved

TEXT = {"Content-Type": "text/plain"}
PROSE = "<p>A page with a sentence of its own, so that it is no shell.</p>"
ROWS = "const row = n => `<div style='position:absolute;height:100px;top:${n * 100}px'>WORD${n}</div>`;"


def html(markup="", script=""):
    show = "const show = (...words) => out.append(words.join(' ') + ' '), text = answer => answer.text();"
    return f"<!doctype html><title>Case</title>{PROSE}<p id=out></p>{markup}<script>{show}{script}</script>"


def packed(coding, pack):
    return Reply(pack(html("<p>WORD1").encode()), headers={"Content-Encoding": coding})


def with_cookie(*attributes):
    """It sets a cookie, perhaps again with other attributes, and then says whether that came back."""

    def answer(hit):
        step = int(hit.path.partition("?")[2] or 0)
        if step < len(attributes):
            return moved(f"{hit.path.partition('?')[0]}?{step + 1}", Set_Cookie=f"a=1; {attributes[step]}")
        return html(f"<p>WORD{int('a=1' in hit.headers.get('Cookie', ''))}")

    return answer


CASES = {
    "keepalive": html(script="fetch('/data', {keepalive: true}).then(text).then(show)"),
    "keepalive-awaited": html(
        script="(async () => show(await text(await fetch('/data', {keepalive: true}))))()"
    ),
    "no-cors-at-home": html(script="fetch('/data', {mode: 'no-cors'}).then(text).then(show)"),
    "request-object": html(
        script="fetch(new Request('/echo', {method: 'POST', body: 'WORD7'})).then(text).then(show)"
    ),
    "headers": html(
        script="Promise.all([1, 2].map(n => fetch('/echo', {headers: {'X-Say': 'WORD' + n}})"
        ".then(text))).then(all => show(...all))"
    ),
    "redirected-data": html(script="fetch('/moved').then(text).then(show)"),
    "synchronous": html(
        script="const x = new XMLHttpRequest(); x.open('GET', '/data', false); x.send(); show(x.responseText)"
    ),
    "module": html("<script type=module>import word from '/module.js'; show(word)</script>"),
    "worker": html(
        script="new Worker(URL.createObjectURL(new Blob(['postMessage(`WORD`+3)'])))"
        ".onmessage = e => show(e.data)"
    ),
    "slow-worker": html(
        script="const code = 'onmessage = e => setTimeout(postMessage, 700, `WORD` + e.data);postMessage(0)';"
        "const worker = new Worker(URL.createObjectURL(new Blob([code])));"
        "worker.onmessage = e => e.data ? show(e.data) : worker.postMessage(6)"
    ),
    "open-shadow": html("<x-a><template shadowrootmode=open><p>WORD1 <slot></slot></template>WORD2</x-a>"),
    "closed-shadow": html("<x-a><template shadowrootmode=closed><p>WORD1</template>WORD2</x-a>"),
    "srcdoc": html("<iframe srcdoc='<p>WORD1'></iframe>"),
    "written-frame": html("<iframe id=f></iframe>", "f.contentDocument.body.append('WORD' + 1)"),
    "download": html(script="show('WORD' + 1); location = '/file'"),
    "no-content": html(script="show('WORD' + 1); location = '/nothing'"),
    "forwarded": html(script="location = '/target'"),
    "sandbox": Reply(html("<p>WORD1", "show('WORD' + 2)"), headers={"Content-Security-Policy": "sandbox"}),
    "no-scripts": Reply(
        html("<p>WORD1", "show('WORD' + 2)"), headers={"Content-Security-Policy": "script-src 'none'"}
    ),
    "recycled": html(
        "<div id=list style='position:relative;height:4000px'></div>",
        ROWS + "(onscroll = () => list.innerHTML = [...Array(40).keys()]"
        ".filter(n => n * 100 > scrollY - 200 && n * 100 < scrollY + innerHeight).map(row).join(''))()",
    ),
    "gzip-without-trailer": packed("gzip", lambda body: gzip.compress(body)[:-8]),
    "gzip-with-half-a-trailer": packed("gzip", lambda body: gzip.compress(body)[:-3]),
    "gzip-with-padding": packed("gzip", lambda body: gzip.compress(body) + b"\r\n"),
    "deflate-without-checksum": packed("deflate", lambda body: zlib.compress(body)[:-4]),
    "bare-deflate": packed("deflate", lambda body: zlib.compress(body, wbits=-15)),
    "brotli-with-a-line-end": packed("br", lambda body: brotli.compress(body) + b"\n"),
    "empty-domain": with_cookie("Domain="),
    "foreign-domain": with_cookie("Domain=elsewhere.test"),
    "fractional-age": with_cookie("Max-Age=3600.0"),
    "relative-path": with_cookie("Path=x"),
    "other-path": with_cookie("Path=/; Path=/other"),
    "unknown-month": with_cookie("Expires=Wed, 21 Okt 2015 07:28:00 GMT"),
    "age-before-expiry": with_cookie("Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT"),
    "deleted-in-1969": with_cookie("Path=/", "Path=/; Expires=Wed, 31 Dec 1969 23:59:59 GMT"),
    "deleted-in-70": with_cookie("Path=/", "Path=/; Expires=Thu, 01-Jan-70 00:00:01 GMT"),
    "deleted-by-age": with_cookie("Path=/", "Path=/; Max-Age=-1"),
}


def words_in(text):
    return set(re.findall(r"WORD\d+", text))


def shown_by(session):
    tree, words = session.send("Page.getFrameTree")["frameTree"], set()
    for frame in (tree, *tree.get("childFrames", ())):
        nodes = session.send("Accessibility.getFullAXTree", {"frameId": frame["frame"]["id"]})["nodes"]
        words |= words_in(" ".join(str(node.get("name", {}).get("value")) for node in nodes))
    return words


def seen_in(tab, url):
    """All that the accessibility trees show, at each place that a person would scroll to."""
    tab.goto(url, wait_until="commit")
    session, words = tab.context.new_cdp_session(tab), set()
    for _ in range(8 if "recycled" in url else 1):
        deadline, shown = time.monotonic() + 20, set()
        # A busy machine shows a page late, so look until it has words and they stay the same.
        while shown != (shown := shown_by(session)) or not shown:
            assert time.monotonic() < deadline, f"Chromium shows no words at {url}"
            tab.wait_for_timeout(150)
        words |= shown
        if "recycled" in url:
            tab.evaluate("scrollBy(0, 600), new Promise(done => requestAnimationFrame(() => done()))")
    tab.close()
    return words


@pytest.mark.slow
def test_we_get_what_chromium_shows(project, web):
    require(find_chromium(), "Chromium")
    web["/robots.txt"], web["/data"], web["/moved"] = (
        Reply(status=404),
        Reply("WORD9", headers=TEXT),
        moved("/data"),
    )
    web["/echo"] = lambda hit: Reply(hit.body or hit.headers["X-Say"], headers=TEXT, wait=0.05)
    web["/module.js"] = Reply("export default 'WORD5'", headers={"Content-Type": "text/javascript"})
    web["/file"] = Reply("PK", headers={"Content-Disposition": "attachment"})
    web["/nothing"], web["/target"] = Reply(status=204), html("<p>WORD4")
    web.otherwise = lambda hit: answer(hit) if callable(answer := CASES[hit.host]) else answer
    urls = {name: web.url("/case", name) for name in CASES}

    def in_chromium():
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=find_chromium())
            return {name: seen_in(browser.new_page(), url) for name, url in urls.items()}

    with ThreadPoolExecutor(1) as thread:  # the main one runs Twisted's loop
        theirs = thread.submit(in_chromium).result()
    values = {"scope": "seeds", "render": "always", "fields": "seed,text", "select": "body"}
    project.crawl(seeds=",".join(urls.values()), **values).wait(seconds=180)
    ours = {item["seed"]: words_in(item["text"]) for item in project.items()}
    assert {name: ours.get(url) for name, url in urls.items()} == theirs
