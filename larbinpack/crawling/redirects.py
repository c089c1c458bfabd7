"""Redirects, and the addresses to try for a bare host name.

A redirect's target is queued as a link that carries its hops and their cookies. The seen table also marks
each hop, and each URL that set a cookie, so that a seen target is asked again only where that can change its
answer.
"""

from dataclasses import replace

from larbinpack.crawling.follow import Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.shard import Entry
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, GUESS, SEED, Hop, Link
from larbinpack.job.outcomes import Moved
from larbinpack.net import cookies
from larbinpack.net.messages import Fetched
from larbinpack.urls.key import variant
from larbinpack.urls.parse import Base, is_address

REDIRECTS = {301, 302, 303, 307, 308}
TEMPORARY = {302, 303, 307}
LONGEST_REFRESH = 5  # a meta refresh that waits longer leaves a page that is meant to be read


class Redirects:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._options, self._queue, self._filter = job.options, job.queue, follower.filter
        self._follower = follower
        self._unanswered: set[int] = set()  # the targets of temporary redirects that are still queued

    def follow_location(self, visit: Visit) -> Moved:
        location = visit.fetched.location
        return self._moved(visit, location and self._follower.resolver_for(Base(visit.link.url))(location))

    def follow_refresh(self, visit: Visit) -> Moved | None:
        """A quick refresh is a redirect, and so is a seed that is one frame. A slow one is one more link."""
        document = visit.document
        refresh = (0, document.frame) if document.frame and visit.link.flags & SEED else document.refresh
        if not (refresh and self._options.scrapy.follows_refresh):
            return None
        target = self._follower.resolver_for(document.base)(refresh[1])
        if not target or self._follower.is_same(visit.link, target):
            return None
        if refresh[0] <= LONGEST_REFRESH:
            return self._moved(visit, target)
        document.hrefs.append(target)
        if document.texts is not None:
            document.texts.append("")
        return None

    def _moved(self, visit: Visit, target: str | None) -> Moved:
        if not target:
            raise FetchError(Reason.BAD_REDIRECT, "no http(s) URL to go to", status=visit.fetched.status)
        error = self._follow(visit.flight.entry, visit.link, visit.fetched, target)
        if error and error.reason is Reason.BAD_REDIRECT:
            raise error
        return Moved(target, visit.fetched.status, error)

    def _follow(self, entry: Entry, link: Link, fetched: Fetched, target: str) -> FetchError | None:
        """Queue the target of a redirect, or say why the chain ends here."""
        status, most = fetched.status, self._options.scrapy.max_redirects
        if len(link.redirects) >= most:
            entered_at = (link.redirects or [link.url])[0]
            return FetchError(
                Reason.BAD_REDIRECT, f"more than {most} redirects", url=entered_at, status=status
            )
        if link.kind.is_optional and "sitemap" not in target.lower():
            return FetchError(Reason.BAD_REDIRECT, "there is no sitemap", status=status)
        moved = replace(_sequel(link, target, status), flags=link.flags & ~GUESS, tries=0)
        moved.cookies = cookies.after(link.cookies, fetched)
        if moved.host != link.host:
            moved.site_depth = 0
        if link.flags & SEED:
            moved.root = self._filter.scope.root_after_redirect(link.root, link.url, target)
        elif link.kind.is_crawled:
            owner = self._filter.judge(target, link.owner)
            if isinstance(owner, Refusal):
                self._follower.refused(link, target)
                return FetchError(
                    owner.reason, f"it redirects to {target}, and {owner.detail}", status=status
                )
            moved.seed, moved.tag, moved.root = owner
        self._offer(entry, link, fetched, moved)
        return None

    def _offer(self, entry: Entry, link: Link, fetched: Fetched, moved: Link) -> None:
        """A seen URL is asked again if it hands out cookies, or redirects straight back: a loop to report."""
        follower, priority = self._follower, self._options.scrapy.redirect_priority - entry.rank
        source, key = follower.key_of(link, link.url), follower.key_of(link, moved.url)
        self._queue.mark_seen(link.host, variant(source, key))
        if b"Set-Cookie" in fetched.headers:
            self._queue.mark_seen(link.host, variant(source, "cookie"))
        again_if, is_temporary = (variant(key, source), variant(key, "cookie")), fetched.status in TEMPORARY
        if earlier := next((hop for hop in moved.hops if follower.key_of(link, hop.url) == key), None):
            moved.again = earlier.again
            follower.offer(moved, priority, urgent=entry.is_urgent, key=None)
        elif follower.offer(
            moved, priority, urgent=entry.is_urgent, again_if=again_if, force=bool(link.flags & FORCED)
        ):
            if is_temporary and self._queue.shard_for(moved.host):
                self._unanswered.add(key)
        elif key in self._unanswered and is_temporary:
            moved.again = True  # whether it hands out cookies is not known yet
            follower.offer(moved, priority, urgent=entry.is_urgent, key=None)
        else:
            follower.count_repeat()

    def answered(self, link: Link) -> None:
        if link.hops and self._unanswered:
            self._unanswered.discard(self._follower.key_of(link, link.url))

    def guess_again(self, link: Link, error: FetchError) -> str | None:
        """After https, try http, and then both with www. Returns the URL that is next, if any."""
        scheme, _, rest = link.url.partition("://")
        if scheme == "https" and error.reason is not Reason.NO_DNS:
            url = f"http://{rest}"
        elif link.host.startswith("www.") or is_address(link.host) or "." not in link.host:
            return None
        else:
            url = f"https://www.{rest}"
        guess = replace(_sequel(link, url, f"{error.reason} {error.detail}"), seed=url)
        is_repeat = bool(link.tries or link.rounds)
        self._follower.offer(guess, self._options.scrapy.redirect_priority, urgent=False, force=is_repeat)
        return url


def _sequel(link: Link, url: str, status: int | str) -> Link:
    return replace(link, url=url, hops=[*link.hops, Hop(link.url, status, link.again)], again=False)


def first_guess(link: Link) -> Link:
    url = link.hops[0].url if link.hops else link.url
    return replace(link, url=url, seed=url, hops=[])


def best_explanation(link: Link, error: FetchError) -> FetchError:
    """When every guess has failed, that www. does not exist is the least telling of the reasons."""
    tried = [(hop.url, *str(hop.status).split(" ", 1)) for hop in link.hops]
    ranks = {Reason.BAD_CERTIFICATE: 0, Reason.NO_DNS: 2}
    url, reason, detail = min(
        [*tried, (link.url, error.reason, error.detail)], key=lambda guess: ranks.get(Reason(guess[1]), 1)
    )
    return (type(error) if reason == error.reason else FetchError)(Reason(reason), detail, url=url)
