"""A page without what differs from one visit to the next though nothing has changed.

Whatever is blanked here can never be a change, so a key is known by its name, and not only by its looks: the
id of a video or a product looks like one too.
"""

import re

from stringzilla import contains, rfind, translate  # several times faster than the methods of bytes

_TIME = rb"1[5-9]\d{8}(?:\d{3})?(?![\w.-])"
_SIGNED = (
    rb"(?:x-(?:amz|goog)-[\w-]+|_nc_\w+|\w*(?:signature|token|nonce|expires?|csrf)|policy|key-pair-id"
    rb"|sig|s[etv]|oh|oe|hmac|itok|key|auth|sid|cb|cache\w*|rand\w*|_|ver)"
)
_KEY = rb"(?=[\w-]++=)(?:(" + _SIGNED + rb"=)[\w%.~+/:=-]{6,}+|(\w{1,20}=)" + _TIME + rb")"
# A pattern that begins with a plain character lets the engine leap to it. One for all is far slower.
_KEYS = [re.compile(sign + _KEY, re.IGNORECASE) for sign in (rb"(\?)", rb"(&)", rb"(;)")]
_IMAGE = re.compile(
    rb"(!\[[^\]]{0,1000}\]\()(?:https?://[^/)]+)?([^\s)?]*+)(?:\?(?:v|rev|h|hash)=\w+(?=\)))?"
)
_MASKED_EMAIL = re.compile(rb"(email-protection#|data-cfemail=\W?)[\da-f]+")
_AMOUNT = rb"(?:\d{1,3}|an?|one|a few|eine[mr]?|une?|una|uno|um|uma) ?"
_UNIT = (
    rb"(?:sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|months?|years?|[smhdwy]|Sekunden?|Minuten?"
    rb"|Stunden?|Tag(?:en)?|Wochen?|Monat(?:en)?|Jahr(?:en)?|secondes?|heures?|jours?|semaines?|mois|ans?"
    rb"|segundos?|minutos?|horas?|d\xc3\xadas?|dias?|semanas?|mes(?:es)?|a\xc3\xb1os?|anos?)\b"
)
_SPAN = (
    rb"(?:(?:about|almost|over|less than) )?"
    + _AMOUNT
    + _UNIT
    + rb"(?:,? (?:and )?"
    + _AMOUNT
    + _UNIT
    + rb")?"
)
_RELATIVE = re.compile(
    rb"\b(?:" + _SPAN + rb" ago|(?:vor|il y a|hace|h\xc3\xa1) " + _SPAN + rb"|just now|moments ago)",
    re.IGNORECASE,
)
_SIGNS_OF_A_TIME = (b" ago", b"just now", b"vor ", b"il y a ", b"hace ", b"h\xc3\xa1 ")
_LONGEST_TIME = 60
_LOWER_CASE = bytes(range(256)).lower()
_IN_MARKUP = (
    re.compile(rb"<(?:!--[^<>]*+-->|(?:input|meta)\s[^<>]{0,200}?(?i:token|csrf|nonce|viewstate)[^<>]*+>)"),
    re.compile(rb"nonce=(?<=\snonce=)[^\s>]++"),
    re.compile(
        rb'"(?=\s?:)(?i:(?<=nonce")|(?<=token")|(?<=requestid")|(?<=responsetime"))\s?:\s?"?[\w+/=.\\-]++'
    ),
)


def steady_text(content: bytes) -> bytes:
    if contains(content, b"!["):
        content = _only_groups(_IMAGE, content)
    if contains(content, b"email-protection#"):
        content = _only_groups(_MASKED_EMAIL, content)
    content = _without_relative_times(content)
    if b"?" in content:
        for pattern in _KEYS:
            content = _only_groups(pattern, content)
    return content


def _only_groups(pattern: re.Pattern[bytes], content: bytes) -> bytes:
    """Leave of each match what its groups hold."""
    return b"".join(filter(None, pattern.split(content)))


def _without_relative_times(content: bytes) -> bytes:
    """The pattern is slow, so it is tried only around the words that give a time away."""
    lower, places = translate(content, _LOWER_CASE), []
    for sign in _SIGNS_OF_A_TIME:
        at = len(lower)
        while (at := rfind(lower, sign, 0, at)) >= 0:
            places.append(at)
    parts, done = [], 0
    for at in sorted(places):
        found = _RELATIVE.search(content, max(done, at - _LONGEST_TIME), at + _LONGEST_TIME)
        if found and found.start() <= at:
            parts.append(content[done : found.start()])
            done = found.end()
    return b"".join([*parts, content[done:]])


def steady_markup(body: bytes) -> bytes:
    for pattern in _IN_MARKUP:
        body = pattern.sub(b"", body)
    return steady_text(body)
