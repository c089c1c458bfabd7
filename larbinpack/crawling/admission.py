"""Today's rules govern a link when it comes due, whatever they were when it was queued."""

from larbinpack.crawling.budgets import Budgets
from larbinpack.crawling.link_filter import OUT_OF_SCOPE, LinkFilter, Refusal
from larbinpack.crawling.rules import RuleChanges
from larbinpack.errors import FetchError
from larbinpack.fetch.denials import Denials
from larbinpack.job.link import SEED, Link
from larbinpack.options import Options


class Admission:
    def __init__(
        self,
        options: Options,
        denials: Denials,
        link_filter: LinkFilter,
        budgets: Budgets,
        changes: RuleChanges,
    ) -> None:
        self._denials, self._filter, self._budgets, self._changes = denials, link_filter, budgets, changes
        self._follows_links = options.scope != "seeds"

    def refusal(self, link: Link, *, may_have_place: bool) -> FetchError | None:
        """``may_have_place`` in its budget is a link of an earlier run, which may have been under way."""
        if denial := self._denials.refusal_of(link):
            return denial
        if self._changes.any_ever and (refusal := self._by_rules(link)):
            return FetchError(*refusal)
        return self._budgets.known_refusal(link) if self._budgets.any and not may_have_place else None

    def _by_rules(self, link: Link) -> Refusal | None:
        if self._changes.of_scope:
            link.root = self._filter.scope.root_anew(link.seed, link.root)
        if link.flags & SEED or not link.kind.is_crawled:
            return None
        if self._changes.of_scope and not self._follows_links:
            return OUT_OF_SCOPE
        return verdict if isinstance(verdict := self._filter.judge_again(link), Refusal) else None
