"""Redirects, the cookies that are set along them, and the addresses to try for a bare host name."""

from __future__ import annotations

from dataclasses import replace

from scrapy.http import Response

from larbinpack.components.job import Job
from larbinpack.components.tickets import current_ticket
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.shard import Queue
from larbinpack.spider.follow import Follower
from larbinpack.spider.link import CHECK, GUESS, SEED, SITEMAP, Hop, Link
from larbinpack.spider.sieve import Refusal
from larbinpack.urls.key import variant
from larbinpack.urls.parse import domain_of, host_of, is_address, split

MOST_COOKIES = 30
TEMPORARY = {302, 303, 307}
WRONG_GUESS = {Reason.NO_DNS, Reason.NO_CONNECTION, Reason.TIMEOUT, Reason.EARLY_STOP, Reason.BAD_CERTIFICATE}


class Redirects:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._job, self._follower, settings = job, follower, job.crawler.settings
        self._most = settings.getint("REDIRECT_MAX_TIMES") if settings.getbool("REDIRECT_ENABLED") else 0
        self._priority = settings.getint("REDIRECT_PRIORITY_ADJUST")
        self._unanswered: set[int] = set()  # the targets of temporary redirects that are still queued

    def follow(self, link: Link, response: Response, target: str) -> FetchError | None:
        """Queue the target of a redirect, or say why the chain ends here."""
        job, follower, status = self._job, self._follower, response.status
        hops = [*link.hops, Hop(link.url, status, link.again)]
        if len(link.redirects) >= self._most:
            entered_at = (link.redirects or [link.url])[0]
            return FetchError(
                Reason.BAD_REDIRECT, f"more than {self._most} redirects", url=entered_at, status=status
            )
        origin, path = split(target)
        host, from_host = host_of(origin), host_of(split(link.url)[0])
        cookies = _with_cookies(link.cookies, response, from_host)
        moved = replace(link, url=target, flags=link.flags & ~GUESS, hops=hops, cookies=cookies, again=False)
        if host != from_host:
            moved.site_depth = 0
        if link.flags & SEED:
            moved.root = follower.sieve.scope.root_after_redirect(link.root, link.url, target)
        elif not link.flags & (CHECK | SITEMAP):
            owner = follower.sieve.judge(target, host, path, link.owner)
            if isinstance(owner, Refusal):
                if job.options.audit:
                    follower.check(link, target)
                return FetchError(
                    owner.reason, f"it redirects to {target}, and {owner.detail}", status=status
                )
            moved.seed, moved.tag, moved.root = owner

        ticket, source, key = (
            current_ticket.get(),
            follower.key_of(link, link.url),
            follower.key_of(link, target),
        )
        priority = (response.request.priority if response.request else 0) + self._priority
        urgent = bool(ticket and ticket.entry.queue < Queue.DISK)
        # A seen URL is asked again if it hands out cookies, or redirects straight back: a loop to report.
        job.mark_seen(from_host, variant(source, key))
        if response.headers.get(b"Set-Cookie"):
            job.mark_seen(from_host, variant(source, "cookie"))
        if earlier := next((hop for hop in hops if follower.key_of(link, hop.url) == key), None):
            moved.again = earlier.again
            follower.offer(moved, priority, urgent=urgent, key=None)
            return None
        if follower.offer(
            moved, priority, urgent=urgent, passes=(variant(key, source), variant(key, "cookie"))
        ):
            if status in TEMPORARY and job.shard_for(host):
                self._unanswered.add(key)
        elif key in self._unanswered and status in TEMPORARY:
            moved.again = True  # whether it hands out cookies is not known yet
            follower.offer(moved, priority, urgent=urgent, key=None)
        else:
            job.counts[f"larbin/error/{Reason.URL_DUP}"] += 1
        return None

    def answered(self, link: Link) -> None:
        if self._unanswered:
            self._unanswered.discard(self._follower.key_of(link, link.url))

    def guess_again(self, link: Link, error: FetchError) -> str | None:
        """After https, try http, and then both with www. Returns the URL that is next, if any."""
        if not (link.flags & GUESS and error.reason in WRONG_GUESS):
            return None
        scheme, _, rest = link.url.partition("://")
        host = host_of(split(link.url)[0])
        if scheme == "https":
            url = f"http://{rest}"
        elif host.startswith("www.") or is_address(host) or "." not in host:
            return None
        else:
            url = f"https://www.{rest}"
        hops = [*link.hops, Hop(link.url, f"{error.reason} {error.detail}", link.again)]
        self._follower.offer(
            replace(link, url=url, seed=url, hops=hops, again=False), self._priority, urgent=False
        )
        return url


def best_explanation(link: Link, error: FetchError) -> FetchError:
    """When every guess has failed, that www. does not exist is the least telling of the reasons."""
    if link.flags & GUESS and error.reason in WRONG_GUESS:
        tried = [(hop.url, *str(hop.status).split(" ", 1)) for hop in link.hops]
        ranks = {Reason.BAD_CERTIFICATE: 0, Reason.NO_DNS: 2}
        url, reason, detail = min(
            [*tried, (link.url, error.reason, error.detail)], key=lambda t: ranks.get(Reason(t[1]), 1)
        )
        return FetchError(Reason(reason), detail, url=url)
    return error


def _with_cookies(cookies: list[list[str]], response: Response, host: str) -> list[list[str]]:
    """Each cookie is its domain (with a dot in front for subdomains too), scheme, name and value."""
    jar = {(domain, name): [domain, scheme, name, value] for domain, scheme, name, value in cookies}
    for header in response.headers.getlist(b"Set-Cookie"):
        pair, *rest = header.decode(errors="replace").split(";")
        attributes = {
            name.strip().lower(): value.strip().lower() for name, _, value in (a.partition("=") for a in rest)
        }
        name, _, value = pair.strip().partition("=")
        domain = attributes.get("domain", "").lstrip(".")
        is_shared = f".{host}".endswith(f".{domain}") and domain_of(domain) == domain_of(host)
        domain = f".{domain}" if is_shared else host
        if pair.isprintable() and len(pair) <= 4096:
            jar[domain, name] = [domain, "https" if "secure" in attributes else "http", name, value]
    return list(jar.values())[-MOST_COOKIES:]


def cookie_header(link: Link) -> str:
    host = host_of(split(link.url)[0])
    return "; ".join(
        f"{name}={value}"
        for domain, scheme, name, value in link.cookies
        if link.url.startswith(scheme)
        and (host == domain or (domain[0] == "." and f".{host}".endswith(domain)))
    )
