"""The Referer header. No policy makes us tell more than a browser does by default."""

from larbinpack.job.link import NO_REFERRER, ORIGIN_AS_REFERRER, REFERRER_WITHIN_ORIGIN, Link
from larbinpack.urls.parse import split

_FLAGS = {
    "no-referrer": NO_REFERRER,
    "same-origin": REFERRER_WITHIN_ORIGIN,
    "origin": ORIGIN_AS_REFERRER,
    "strict-origin": ORIGIN_AS_REFERRER,
}


def referrer_flags(policy: str | None) -> int:
    return _FLAGS.get(policy or "", 0)


def referer_header(link: Link) -> str | None:
    if not link.referrer or link.flags & NO_REFERRER:
        return None
    ours, theirs = split(link.referrer)[0], split(link.url)[0]
    if ours == theirs:
        return ours + "/" if link.flags & ORIGIN_AS_REFERRER else link.referrer.partition("#")[0]
    is_downgrade = ours.startswith("https") and not theirs.startswith("https")
    return None if is_downgrade or link.flags & REFERRER_WITHIN_ORIGIN else ours + "/"
