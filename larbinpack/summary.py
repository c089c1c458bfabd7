"""How a crawl has ended, as data."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Summary:
    """The counts by reason are those of the whole job, over all its runs and workers."""

    is_complete: bool  # it ran out of work, and nothing is left
    headline: str
    pages: int = 0  # written by this run
    left: dict[str, int] = field(default_factory=dict)  # still to be fetched
    failed: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)  # on purpose
    set_aside: list[str] = field(default_factory=list)  # some of the hosts, each with its reason
    notes: list[str] = field(default_factory=list)
    held: dict[str, tuple[int, str]] = field(default_factory=dict)  # the largest patterns: count and example
    # Of a refresh: this run's new, changed, gone and unchanged; not_checked; and oldest_check, as a
    # timestamp.
    refresh: dict[str, int] = field(default_factory=dict)
