"""Whose trouble a failure is, and so whether and when its link is tried again."""

from dataclasses import replace
from enum import Enum

from larbinpack.crawling.redirects import Redirects, best_explanation, first_guess
from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.errors import NO_ANSWER, FetchError, PageTrouble, Reason
from larbinpack.fetch.politeness import Politeness
from larbinpack.frontier.clock import LONGEST_REST
from larbinpack.job.in_flight import InFlight, Requeued
from larbinpack.job.link import GUESS, SEED, Link
from larbinpack.job.outcomes import Failed, Later, Moved
from larbinpack.job.timing import now
from larbinpack.net.dns import NoSuchName
from larbinpack.options import Options

HOST_STATUSES = {429, 502, 503, 504}
FIRST_ROUND = 20.0  # in a crawl that is kept open, a link that was given up comes again after this long
BETWEEN_GUESSES = 5.0


class Trouble(Enum):
    HOST = "the host is waited for"
    URL = "the URL gets a few more tries"
    UNTIL_NEXT_RUN = "the next run may do better"
    PERMANENT = "it is final"


def trouble_of(error: FetchError, retry_statuses: frozenset[int] = frozenset()) -> Trouble:
    status = error.status or 0
    if isinstance(error, NoSuchName | PageTrouble):
        return Trouble.URL
    if error.reason in (*NO_ANSWER, Reason.BLOCKED, Reason.ROBOTS_UNAVAILABLE):
        return Trouble.HOST
    if error.reason is Reason.HTTP_ERROR and status in HOST_STATUSES:
        return Trouble.HOST
    if error.reason is Reason.HTTP_ERROR and (500 <= status < 600 or status in retry_statuses):
        return Trouble.URL
    return (
        Trouble.UNTIL_NEXT_RUN if error.reason in (Reason.SET_ASIDE, Reason.CODE_ERROR) else Trouble.PERMANENT
    )


class Retries:
    def __init__(
        self, options: Options, politeness: Politeness, redirects: Redirects, seeder: Seeder
    ) -> None:
        self._scrapy, self._max_wait = options.scrapy, options.max_wait
        self._politeness, self._redirects, self._seeder = politeness, redirects, seeder

    async def after(self, flight: InFlight, link: Link, error: FetchError) -> Moved | Later | Failed:
        outcome = self._after(flight, link, error)
        if isinstance(outcome, Failed) and outcome.kept and self._is_host_given_up(flight, link, error):
            outcome.error.is_left = await self._politeness.has_ever_answered(link.url)
            if flight.sent and not outcome.error.is_left:
                self._politeness.give_up_on(flight)
        return outcome

    def _is_host_given_up(self, flight: InFlight, link: Link, error: FetchError) -> bool:
        """A target of the audit or an asset has its verdict even so."""
        if error.reason is Reason.SET_ASIDE:
            return True
        is_hosts = trouble_of(error) is Trouble.HOST or isinstance(error, NoSuchName)
        is_hopeless = flight.host_queue.clock.aside or not flight.sent or error.reason is Reason.NO_DNS
        return bool(is_hosts and is_hopeless and not (link.kind.is_reference or link.kind.is_optional))

    def _after(self, flight: InFlight, link: Link, error: FetchError) -> Moved | Later | Failed:
        if self._politeness.connectivity.is_paused and error.reason in NO_ANSWER:
            raise Requeued
        if (link.kind.is_reference or link.kind.is_optional) and error.reason is Reason.BLOCKED:
            return Failed(error)  # not worth holding up the host for
        if link.flags & GUESS and self._is_wrong_guess(flight, error):
            return self._after_wrong_guess(link, error)
        trouble = trouble_of(error, self._scrapy.retry_statuses)
        if trouble is Trouble.HOST and link.kind.is_optional:
            return self._try_again(link, error, 2**link.tries)
        if trouble is Trouble.HOST:
            return self._after_hosts_trouble(flight, link, error)
        if flight.sent and not isinstance(error, NoSuchName):
            self._politeness.recovered(flight)
        if trouble is Trouble.URL:
            needs_time = error.reason is Reason.NO_DNS or isinstance(error, PageTrouble)
            return self._try_again(link, error, 2**link.tries if needs_time else 0)
        return Failed(error) if trouble is Trouble.PERMANENT else _give_up(link, error)

    def _after_hosts_trouble(self, flight: InFlight, link: Link, error: FetchError) -> Later | Failed:
        """A link that was not sent has waited for robots.txt as long as its host is worth."""
        if flight.sent:
            # Only a failure on a host that was well may be the URL's own.
            tries = link.tries + (not flight.host_queue.clock.failing_since and error.status != 429)
            is_hopeless = self._politeness.back_off(flight, str(error))
            if not is_hopeless and max(tries, 1) <= self._scrapy.retry_times:
                return Later(replace(link, tries=tries), error)
        if error.reason is Reason.NO_DNS:
            return self._try_again(replace(link, tries=max(link.tries, self._scrapy.retry_times)), error, 0)
        return _give_up(link, error)

    def _try_again(self, link: Link, error: FetchError, wait: float) -> Later | Failed:
        retries = self._scrapy.retry_times
        is_mistyped = isinstance(error, NoSuchName) and link.flags & SEED and self._seeder.has_one_seed
        if is_mistyped or not retries or link.tries > retries:
            return _give_up(link, error)
        due = now() + min(wait, self._max_wait) if wait and link.tries < retries else 0.0
        return Later(replace(link, tries=link.tries + 1, due=due), error, is_last_try=link.tries == retries)

    def _is_wrong_guess(self, flight: InFlight, error: FetchError) -> bool:
        if error.reason is Reason.NO_DNS:
            return isinstance(error, NoSuchName) or not flight.sent
        has_robots_txt = flight.sent and self._scrapy.obeys_robots  # which shows that the guess was right
        return error.reason in (*NO_ANSWER, Reason.BAD_CERTIFICATE) and not has_robots_txt

    def _after_wrong_guess(self, link: Link, error: FetchError) -> Moved | Later | Failed:
        if url := self._redirects.guess_again(link, error):
            return Moved(url)
        error, link = best_explanation(link, error), first_guess(link)
        if error.reason is Reason.NO_DNS:
            return self._try_again(link, error, 2**link.tries)
        if error.reason is Reason.NO_CONNECTION and link.tries < self._scrapy.retry_times:
            return self._try_again(link, error, BETWEEN_GUESSES * (link.tries + 1))
        return Failed(error) if error.reason is Reason.BAD_CERTIFICATE else _give_up(link, error)


def _give_up(link: Link, error: FetchError) -> Failed:
    due = now() + min(FIRST_ROUND * 2**link.rounds, LONGEST_REST)
    return Failed(error, replace(link, tries=0, rounds=min(link.rounds + 1, 10), due=due))
