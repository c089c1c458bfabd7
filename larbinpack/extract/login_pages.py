"""Know the links that end a session, and the pages that show that it has ended."""

import re
from urllib.parse import unquote

from stringzilla import contains

from larbinpack.extract.amount import amount_in
from larbinpack.urls.parse import split

_OUT = (
    r"(?:log|sign)[-_ ]?(?:me[-_ ]?)?(?:out|off)|end[-_]?session|abmelden|ausloggen|uitloggen"
    r"|(?:se[-_ ])?d[eé]connecter|d[eé]connexion|cerrar[-_ ]?sesi[oó]n|wyloguj"
)
_IN = r"(?:log|sign)[-_]?(?:in|on)|anmelden|connexion|sso|authorize|authenticate|sessions?/new"
# A whole part of the path or query, perhaps after one word: customer-logout, but not how-to-log-out-safely.
_PART = r"[/?&=:.#!](?:[a-z]+[-_]|do|user|sso|saml|account)?(?:{})(?:[-_]?(?:user|all|now))?(?:[/?&=;.#]|$)"
_names_logout = re.compile(_PART.format(_OUT + "|sessions?/(?:destroy|end)"), re.IGNORECASE).search
_names_login = re.compile(_PART.format(_IN), re.IGNORECASE).search
_says_logout = re.compile(
    rf"\W*(?:{_OUT}|выйти|выход|退出(?:登录)?|登出|注销|ログアウト|로그아웃|sair|esci|salir)"
    r"(?: now| everywhere| of .{1,30}| ?[(\[].{1,40})?\W*",
    re.IGNORECASE,
).fullmatch
_URL_AS_VALUE = re.compile(r"(?<![?&][qr])(?<!route)=(?:/|%2F|https?(?::|%3A))[^&]*", re.IGNORECASE)
_has_logout_button = re.compile(rb">\s*+(?:log|sign) ?(?:out|off)\s*+</(?:a|button)>", re.IGNORECASE).search
_TARGET = re.compile(rb"""\s(?:href|action)=["']?([^"'\s>]{1,500})""")
_TITLE = re.compile(rb"<title[^>]{0,200}>([^<]{0,500})", re.IGNORECASE)
_LOG_IN = r"(?:log|sign)(?:ged|ed)?[- ]?(?:in|on)"
_asks_for_login = re.compile(
    rf"(?:must|need to|have to) (?:be )?{_LOG_IN}|please {_LOG_IN} (?:again|first|to )"
    rf"|{_LOG_IN} (?:is )?required"
    rf"|{_LOG_IN} to (?:view|see|continue|access|read) |you(?: are|.re) not (?:logged|signed) in"
    r"|you have been (?:logged|signed) out|session (?:has )?(?:expired|ended|timed out)"
    r"|sitzung (?:ist )?abgelaufen|session a expiré|sesión ha (?:caducado|expirado)".encode(),
    re.IGNORECASE,
).search
_MAX_NOTICE = 200
_MAX_LOGIN_TEXT = 600  # characters, outside menus


def logs_out(url: str, text: str = "") -> bool:
    """Judged by the URL, and by the link's text if that is known."""
    return bool(_names_logout(_path_of(url)) or (len(text) < 60 and _says_logout(text)))


def is_login_url(url: str) -> bool:
    return bool(_names_login(_path_of(url)))


def is_login_form(body: bytes) -> bool:
    """Whether a page asks for one password and says little else. A box in a sidebar does not count."""
    amount = amount_in(body) if _may_ask_for_password(body) and not _has_logout_button(body) else None
    return amount is not None and amount.passwords == 1 and amount.text < _MAX_LOGIN_TEXT


def _may_ask_for_password(body: bytes) -> bool:
    """Whether the word is an attribute's value. A pattern would be slower."""
    words = (word for word in (b"password", b"PASSWORD") if contains(body, word))
    return any(contains(body, before + word) for word in words for before in (b'="', b"='", b"="))


def is_login_notice(body: bytes) -> bool:
    """Whether a page says little more than that one must log in."""
    amount = amount_in(body) if len(body) < 200_000 and _asks_for_login(body) else None
    return bool(amount and amount.text < _MAX_NOTICE and _asks_for_login(amount.words.encode()))


def offers(body: bytes) -> tuple[bool, bool]:
    """Whether a page has a way to log out, and one to log in."""
    targets = "\n".join(
        f"/{unquote(_URL_AS_VALUE.sub('=', each.decode('latin-1')))}#" for each in _TARGET.findall(body)
    )
    return bool(_has_logout_button(body) or _names_logout(targets)), bool(_names_login(targets))


def title_in(body: bytes) -> str:
    found = _TITLE.search(body)
    return found[1].decode(errors="replace").strip() if found else ""


def _path_of(url: str) -> str:
    """The path and query. A parameter that holds the URL to return to says nothing about this one."""
    return unquote(_URL_AS_VALUE.sub("=", split(url)[1]))
