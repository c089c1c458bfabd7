"""Know a challenge or captcha page, which stands in for the page that was asked for.

Vendors also put scripts into the ordinary pages that they guard. Only marks of the challenge itself are here.
"""

import re

from larbinpack.extract import sparse
from larbinpack.extract.directives import Headers, header

_MAX_TEXT = 2000

_HEADERS = {
    b"Cf-Mitigated": "Cloudflare",
    b"X-Amzn-Waf-Action": "AWS WAF",
    b"X-Vercel-Mitigated": "Vercel",
    b"Sg-Captcha": "SiteGround",
}
_HEADERS_OF_ERRORS = {b"X-Dd-B": "DataDome", b"X-Kpsdk-Ct": "Kasada"}
# In scripts, ids, classes and addresses, never in the text: a page may write about them.
_MARKS = {
    "Cloudflare": ("_cf_chl_opt", "cf-browser-verification", "__cf_chl_f_tk", "/orchestrate/chl_page"),
    "Anubis": ("anubis_challenge", "/x/cmd/anubis/static/js/"),
    "AWS WAF": ("window.gokuProps",),
    "DataDome": ("ct.captcha-delivery.com/", "geo.captcha-delivery.com/captcha"),
    "HUMAN": ("px-captcha", "captcha.px-cdn.net/"),
    "Imperva": ("_Incapsula_Resource?SWUDNSAI", "_Incapsula_Resource?CWUDNSAI"),
    "Akamai": ("sec-if-cpt-container", "/_sec/cp_challenge/", "/_sec/verify?provider=interstitial"),
    "Sucuri": ("sucuri_cloudproxy_js",),
    "SiteGround": ("/.well-known/sgcaptcha/",),
    "DDoS-Guard": ("/.well-known/ddos-guard/js-challenge",),
    "Amazon": ("/errors/validateCaptcha",),
    "Radware": ("captcha.perfdrive.com/",),
}
has_title_of_challenge = re.compile(
    r"(?:just a moment|one moment, please|attention required! \| cloudflare|making sure you.re not a bot"
    r"|checking (?:your|the) (?:browser|site connection)(?: before .{0,80})?|ddos-guard|client challenge"
    r"|vercel security checkpoint|pardon our interruption|access to this page has been denied"
    r"|(?:human|bot) verification|robot (?:check|challenge screen)|are you a (?:robot|human)"
    r"|verify(?:ing)? (?:that )?you(?: are|.re) (?:a )?human|request rejected)[.!?… ]*",
    re.IGNORECASE,
).fullmatch
_challenges = re.compile(
    r"(?:verify|verifying|confirm|prove|sure) (?:that )?you(?: are|.re) (?:a |not a )?(?:human|robot|bot)\b"
    r"|are you a (?:robot|human)|unusual (?:traffic|activity) from your|checking your browser"
    r"|(?:complete|solve) the (?:security check|captcha|challenge)(?: below)? to (?:access|continue|proceed)",
    re.IGNORECASE,
).search
_refuses = re.compile(r"Your support ID is|errors\.edgesuite\.net|Incapsula incident ID").search
_names_captcha = re.compile(r"captcha|turnstile|challenge|altcha", re.IGNORECASE).search


def challenge_in(status: int, headers: Headers, body: bytes) -> str | None:
    """Whose challenge a response is, if it is one. Quick on any body."""
    if challenge := in_headers(status, headers):
        return challenge
    page = (
        sparse.look_at(body, "utf-8")
        if "html" in (header(headers, b"Content-Type").lower() or "html")
        else None
    )
    return page and in_page(status, page)


def in_headers(status: int, headers: Headers) -> str | None:
    for name, vendor in _HEADERS.items():
        if name in headers and header(headers, name).lower() in ("challenge", "captcha"):
            return vendor
    if status in (403, 429):
        return next((vendor for name, vendor in _HEADERS_OF_ERRORS.items() if name in headers), None)
    return None


def in_page(status: int, page: sparse.SparsePage) -> str | None:
    if len(page.text) > _MAX_TEXT:
        return None
    is_error, names = status >= 400, " ".join(page.names)
    is_titled = bool(has_title_of_challenge(page.title))
    # An application's own code may name a challenge, to handle it; a login form may have a captcha.
    if is_error or is_titled or not (page.has_mount_point or page.has_inputs):
        code = " ".join([names, *page.scripts])
        for vendor, marks in _MARKS.items():
            if any(mark in code for mark in marks):
                return vendor
    if (is_error or is_titled) and _refuses(page.text):
        return "a firewall"
    challenges, has_captcha = _challenges(page.text), _names_captcha(names)
    if is_titled and (is_error or has_captcha or (page.has_scripts and (challenges or not page.has_links))):
        return "a challenge"
    if challenges and (is_error or (has_captcha and not page.has_inputs and len(page.text) < _MAX_TEXT / 2)):
        return "a captcha"
    return None
