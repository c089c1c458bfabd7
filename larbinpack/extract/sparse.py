"""Pages that hold next to nothing: stubs that only forward, and shells that a script would fill.

Neither is written, so a doubt is always settled in favour of an ordinary page.
"""

import re
from functools import cache
from typing import NamedTuple

import frostwork

from larbinpack.extract.markup import HIDDEN_FORM, tags_in, tidy, without

MOUNT_IDS = ("root", "app", "__next", "__nuxt", "___gatsby", "q-app")  # where an application starts
MOUNT_POINT = f":is(#{', #'.join(MOUNT_IDS)})"
MAX_LINKS = 15
_MAX_TAGS = 2000
_MAX_BYTES = 2 << 20
_MAX_STUB_TEXT = 200
_MAX_NOTICE = 400
_MAX_STUB_SCRIPT = 2500

is_interactive = re.compile(rb"<(?:script|noscript|form|iframe|body[^<>]{0,200}onload)", re.IGNORECASE).search
_has_frame = re.compile(rb"<i?frame\s", re.IGNORECASE).search
_is_placeholder = re.compile(
    r"\W*+(?:(?:(?:\w+ ){0,2}loading(?: \w+){0,2}|please wait|skip to (?:main )?content|wird geladen|laden|"
    r"chargement(?: en cours)?|cargando|caricamento|carregando|"
    r"загрузка|(?:正在)?加载中?|読み込み中)\W*+){0,3}",
    re.IGNORECASE,
).fullmatch
_asks_for_script = re.compile(
    r"(?:enabl|requir|need|turn on|activ|aktiv|without|support).{0,40}javascript"
    r"|javascript.{0,40}(?:enabled|required|disabled|activ|aktiv)",
    re.IGNORECASE,
).search
_LOCATION = r"(?:(?:window|document|top|self|parent)\.)*location"
_forwards = re.compile(
    rf"""(?:<!--|javascript:|//<!\[CDATA\[)?\ ?
    (?:(?:window\.)?(?:setTimeout\ ?\(|onload\ ?=)\ ?(?:function\ ?\(\)|\(\)\ ?=>|["'])\ ?\{{?\ ?)?
    {_LOCATION}(?:(?:\.href)?\ ?=|\.(?:replace|assign)\ ?\()\ ?
    (?P<quote>["'`])(?P<href>[^"'`]+)(?P=quote)
    (?:\ ?\+\ ?{_LOCATION}\.(?:search|hash))*
    [\ );}}"']*+(?:,\ ?(?P<milliseconds>\d{{1,9}})[\ );]*+)?(?://\ ?)?(?:-->|\]\]>)?""",
    re.VERBOSE,
).fullmatch


class SparsePage(NamedTuple):
    title: str
    text: str  # what shows with scripts on
    fallback_text: str  # of noscript
    scripts: list[str]  # the inline ones
    has_scripts: bool
    names: list[str]  # ids, classes, and the addresses that it loads or posts to
    has_links: bool
    has_media: bool
    has_inputs: bool
    has_mount_point: bool
    fallback_refresh: bool


def look_at(body: bytes, encoding: str) -> SparsePage | None:
    """None for a page of much markup. That also makes this safe to call on the event loop."""
    if len(body) > _MAX_BYTES or tags_in(body) > _MAX_TAGS:
        return None
    found = _plan().extract(body, encoding).to_dict()
    links = without(found["links"], found["fallback_links"])
    return SparsePage(
        title=tidy(found["title"][0]) if found["title"] else "",
        text=tidy(" ".join(without(found["text"], found["fallback_text"]))),
        fallback_text=tidy(" ".join(found["fallback_text"])),
        scripts=found["scripts"],
        has_scripts=bool(found["scripts"] or found["script_files"]),
        names=found["names"],
        has_links=any(not href.startswith(("#", "javascript:")) for href in links if href),
        has_media=len(found["media"]) > len(found["fallback_media"]),
        has_inputs=bool(without(found["inputs"], found["hidden_inputs"])),
        has_mount_point=bool(found["mount_points"]),
        fallback_refresh=bool(found["fallback_refresh"]),
    )


def forward_of(page: SparsePage, url: str, body: bytes, encoding: str) -> tuple[float, str] | None:
    """The delay and href with which a stub sends every visitor on."""
    if len(page.text) > _MAX_STUB_TEXT:
        return None
    for script in page.scripts:
        if len(script) < _MAX_STUB_SCRIPT and (found := _forwards(tidy(script))):
            href = found["href"].replace("\\/", "/")
            if not href.startswith(("#", "javascript:")) and "${" not in href:
                return int(found["milliseconds"] or 0) / 1000, href
    # An application's noscript refresh leads to a notice about JavaScript, not to its content.
    if page.fallback_refresh and not page.has_mount_point and _is_blank(page, or_says="redirect"):
        refresh = frostwork.navigation(body, url, encoding, scripting=False).meta_refresh
        return refresh and (refresh.delay, refresh.url)
    return None


def is_one_frame(body: bytes, encoding: str) -> bool:
    """For a page with one link or frame. Domains are forwarded so, to keep their name in the address bar."""
    page = look_at(body, encoding) if _has_frame(body) else None
    return bool(
        page and not (page.has_media or page.has_inputs) and (not page.text or b"<frameset" in body.lower())
    )


def is_shell(page: SparsePage) -> bool:
    if not page.has_scripts or page.has_links or page.has_inputs:
        return False
    return _is_blank(page) and (page.has_mount_point or not page.has_media)


def is_only_a_notice(fallback_text: str) -> bool:
    """Some pages hold their content in noscript."""
    return len(fallback_text) <= (_MAX_NOTICE if "javascript" in fallback_text.lower() else 100)


def _is_blank(page: SparsePage, or_says: str | None = None) -> bool:
    """Whether it says no more than "loading" or "turn on JavaScript"."""
    text = page.text
    if len(text) > _MAX_STUB_TEXT or not is_only_a_notice(page.fallback_text):
        return False
    return bool(_is_placeholder(text) or _asks_for_script(text) or (or_says and or_says in text.lower()))


@cache
def _plan() -> frostwork.Page:
    shown = ":not(script):not(style):not(title):not(iframe)"
    script = "script:not([type*=json]):not([type*=template])"
    media = ":is(img, video, audio, source, embed)::attr(src)"
    links = "a::attr(href), {0}area::attr(href), {0}frame::attr(src), {0}iframe::attr(src)"
    columns = {
        "title": "title::text",
        "text": f"{shown}::text",
        "fallback_text": f"noscript::text, noscript {shown}::text",
        "scripts": f"{script}::text, body::attr(onload)",
        "script_files": f"{script}::attr(src)",
        "names": "::attr(id), ::attr(class), ::attr(src), form::attr(action), "
        "meta[http-equiv]::attr(content)",
        "links": links.format(""),
        "fallback_links": "noscript " + links.format("noscript "),
        "media": f"{media}, object::attr(data)",
        "fallback_media": f"noscript {media}",
        "inputs": "input:not([type=hidden i]):not([type=submit i]):not([type=checkbox i])"
        ":not([name*=captcha i])::attr(name), textarea:not([name*=captcha i])::attr(name)",
        "hidden_inputs": f"{HIDDEN_FORM} input::attr(name)",
        "mount_points": f"{MOUNT_POINT}::attr(id)",
        "fallback_refresh": "noscript meta[http-equiv=refresh i]::attr(content)",
    }
    plan = frostwork.Page()
    for name, selector in columns.items():
        plan.field_all(name, selector)
    return plan
