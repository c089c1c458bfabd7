"""What a host's evidence says of one link, and what that link's fetch adds to it.

Putting a link last costs nothing, so little doubt is enough for that. Holding it back takes one of these:
its pattern has never given content; a parameter of it never changes a page; or the site keeps making such
URLs, as a chain or as filters, and their pages have long said nothing new.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

from larbinpack.features.patterns.address import Address
from larbinpack.features.patterns.evidence import (
    MOST_AREAS,
    MOST_FORMS,
    Area,
    Evidence,
    Form,
    Gain,
    Tally,
    with_room,
)
from larbinpack.features.patterns.novelty import Novelty
from larbinpack.job.link import Link

DEEP = 4  # from here on, any link may be part of a trap
LONGEST_CHAIN, LONGEST_RUN = 100, 180  # of pages with nothing new: one after the other, and in all
BUSH_RUN = 60
FILTER_FORMS, FILTER_RUN = 6, 24
FIRST_UNSEEN, MOST_UNSEEN = 24, 256
MOST_STEPS_BACK = 3


class Hold(NamedTuple):
    tally: Tally
    pattern: str
    why: str
    names: Sequence[str] = ()  # parameters without which the URL is to be tried
    sparseness: int = 1  # of its samples

    @property
    def is_sample_due(self) -> bool:
        return self.tally.passed >= self.tally.gap * self.sparseness


class Prospect:
    def __init__(self, evidence: Evidence, link: Link, address: Address, referrer: Address | None) -> None:
        self._evidence, self._link, self.address, self._referrer = evidence, link, address, referrer
        forms = evidence.forms
        self.form = form = forms.get(address.form) or with_room(forms, MOST_FORMS).setdefault(
            address.form, Form()
        )
        self._values = {part: form.tally_of(part) for part in address.parts}
        self.tallies: list[Tally] = [form, *self._values.values()]
        self._chain: Area | None = None
        self._filters: Area | None = None
        self._is_next_page = self._is_step = False
        if referrer:
            self._find_areas(referrer)

    def _find_areas(self, referrer: Address) -> None:
        address, areas = self.address, self._evidence.areas
        self._is_step = address.is_step_from(referrer)
        self._is_next_page = address.is_next_page_of(referrer)
        is_remade = bool(address.pairs and referrer.pairs) and address.path == referrer.path
        if not (self._is_step or self._is_next_page or is_remade or self._link.depth >= DEEP):
            return
        if (chain := areas.get(area := address.area)) is None:
            chain = Area(depth=self._link.depth, unseen=FIRST_UNSEEN // (3 if address.pairs else 1))
            with_room(areas, MOST_AREAS)[area] = chain
        self._chain = chain
        if is_remade and len(address.names) > 1 and not self._is_next_page:
            start = address.form.partition("?")[0] + "?"
            if sum(name.startswith(start) for name in self._evidence.forms) >= FILTER_FORMS:
                self._filters = areas.setdefault(f"{area}&*", Area())

    def count(self) -> None:
        for tally in (*self.tallies, self._chain, self._filters):
            if tally:
                tally.links += 1

    def _patterns(self) -> list[Tally]:
        """The rarest first. Plain paths are no pattern merely for being equally long."""
        telling = [tally for part, tally in self._values.items() if self.form.is_telling(part, tally)]
        return sorted(telling, key=lambda tally: tally.links) + [self.form] * bool(self.address.pairs)

    @property
    def most_at_once(self) -> int | None:
        """Links of an unproven pattern must not get ahead of what the first of them teach."""
        form = self.form
        if form.idle_names:  # one fetch may settle all the others with its values
            return 1
        if self.address.pairs and (form.content < 8 or form.copies or not form.is_thriving):
            return 2
        if self._evidence.has_doubt and any(each.points and not each.content for each in self._patterns()):
            return 2
        return None if form.content or form.fetched >= 8 else 8

    @property
    def is_doubtful(self) -> bool:
        if not (self._evidence.has_doubt or self.form.waiting):
            return False
        if self.form.waiting or self.form.idle_names or (self._filters and not self.form.is_thriving):
            return True
        least = 2 if self.address.pairs else 4
        for tally in self._patterns():
            if tally.content or tally.leads:
                return tally.run >= 8
            if tally.points >= least:
                return True
        return False

    def needs_a_look(self) -> bool:
        """Whether to find out if the page says anything new. An area earns trust, and then few are read."""
        if not (chain := self._chain):
            return False
        has_filters = self.address.pairs and f"{self.address.area}&*" in self._evidence.areas
        if not chain.unseen or (has_filters and not (self.form.content >= 8 and self.form.is_thriving)):
            return True
        chain.unseen -= 1
        return False

    def hold(self) -> Hold | None:
        if not self._evidence.has_doubt:
            return None
        patterns = self._patterns()
        return self._as_idle(patterns) or self._as_barren(patterns) or self._as_trap(patterns)

    def _as_idle(self, patterns: list[Tally]) -> Hold | None:
        """Each value has to agree for itself: ``page=1`` changes nothing, and ``page=2`` does."""
        names = self.form.idle_names
        if not names and self.form.agreed_path == self.address.path and not self._is_next_page:
            names = self.form.agreeing_names  # what this very page showed needs no other page's word
        if names and all(tally.copies for tally in patterns):
            why = f"{' and '.join(names)} changed nothing in {self.form.copies:,} pages"
            return Hold(self.form, self._in_words(self.form), why, names, sparseness=2)
        return None

    def _as_barren(self, patterns: list[Tally]) -> Hold | None:
        for tally in patterns:
            if tally.is_barren:
                if self._is_next_page or (self._is_step and not tally.is_bush):  # its end may lead anywhere
                    return None
                why = f"the last {tally.run:,} of its kind gave nothing new, and led to nothing"
                names = [name for name, count in self.form.agreed.items() if count and tally.copies]
                return Hold(tally, self._in_words(tally), why, names)
            if tally.fetched < 2 or 2 * (tally.content + tally.leads) > tally.links:
                return None
        return None

    def _as_trap(self, patterns: list[Tally]) -> Hold | None:
        chain, filters, referrer = self._chain, self._filters, self._referrer
        if not (chain and referrer) or (patterns or [self.form])[0].is_thriving:
            return None
        pattern = self.address.origin + self.address.area
        if filters and filters.run >= FILTER_RUN and not self.form.is_thriving:
            above = self._evidence.forms.get(referrer.form)
            if self.form.fetched or not (above and above.is_thriving):
                why = f"its filters multiply, and the last {filters.run:,} mixes gave nothing new"
                return Hold(filters, f"{pattern}&*", why, sparseness=6)  # each sample brings many more
        is_far = self._link.depth - chain.depth > LONGEST_CHAIN and 2 * chain.run > LONGEST_CHAIN
        is_bush = self.address.pairs and not self._is_next_page and chain.is_bush
        if is_far or chain.run >= (BUSH_RUN if is_bush else LONGEST_RUN) + chain.content // 4:
            why = f"its URLs keep coming, and the last {chain.run:,} gave nothing new"
            return Hold(chain, pattern, why)
        return None

    def _in_words(self, holder: Tally) -> str:
        shared = [
            part
            for part, tally in self._values.items()
            if tally is holder or (tally.links >= holder.links and self.form.is_telling(part, tally))
        ]
        return self.address.pattern(shared)

    def learn(self, gain: Gain, novelty: Novelty | None) -> bool:
        """``novelty`` is None if the page was not looked at. Returns whether a hold is refuted."""
        link, chain, filters = self._link, self._chain, self._filters
        referrer, touched = crc32((link.referrer or "").encode()), list[Tally]()
        for area, least in ((chain, Novelty.SOME), (filters, Novelty.MUCH)):
            if area and (novelty is not None or gain is not Gain.CONTENT):
                is_new = gain is Gain.CONTENT and novelty is not None and novelty >= least
                gain = Gain.LITTLE if gain is Gain.CONTENT and not is_new else gain
                area.add(Gain.CONTENT if is_new else Gain.LITTLE, referrer)
                area.trust = area.trust + 1 if is_new else 0
                area.unseen = min(4 ** min(area.trust - 2, 8), MOST_UNSEEN) if area.trust > 2 else 0
                if is_new:
                    area.depth = max(area.depth, link.depth)
                    touched.append(area)
        for tally in self.tallies:
            tally.add(gain, referrer)
        if gain is not Gain.CONTENT:
            self._evidence.has_doubt, self.form.source = True, link.referrer or ""
        elif self._evidence.has_doubt:
            touched += [tally for tally in self.tallies if tally is not self.form or not self.form.idle_names]
            touched += self._credit_referrers(own_area=chain if novelty is None else None)
        return _lift(touched)

    def _credit_referrers(self, own_area: Area | None) -> list[Tally]:
        """Through pages that are not content, the credit goes on to those that led to them."""
        evidence, address, credited = self._evidence, self._referrer, list[Tally]()
        for _ in range(MOST_STEPS_BACK):
            if not (address and (form := evidence.forms.get(address.form))):
                break
            tallies = [form, *filter(None, map(form.values.get, address.parts))]
            for area in (evidence.areas.get(address.area), evidence.areas.get(f"{address.area}&*")):
                if area and area is not own_area:
                    area.depth = max(area.depth, self._link.depth - 1)
                    tallies.append(area)
            is_content = all(tally.content for tally in tallies if tally.links > 1)
            for tally in tallies:
                if tally.run:  # so a page is credited once, however many links it has
                    tally.lead()
                    credited.append(tally)
            is_near = not is_content and form.source.startswith(address.origin)
            address = Address(form.source) if is_near else None
        return credited

    def compare(self, agreed: list[str], differed: list[str], digest: int) -> bool:
        """Note which parameters have changed the page. Returns whether a hold is refuted."""
        form, idle = self.form, self.form.agreeing_names
        for name in agreed if digest != form.last_agreed else ():
            if (count := form.agreed.get(name, 0)) >= 0:
                form.agreed[name] = count + 1
        if agreed:
            form.last_agreed, form.agreed_path = digest, self.address.path
            for tally in self.tallies:
                tally.copies += 1
        form.agreed |= dict.fromkeys(differed, -1)
        return not set(idle).isdisjoint(differed) and _lift([form])


def _lift(tallies: list[Tally]) -> bool:
    holders = [tally for tally in tallies if tally.held]
    for tally in holders:
        tally.held = 0
    return bool(holders)
