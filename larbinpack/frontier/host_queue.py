"""What the frontier keeps in RAM of one host."""

from dataclasses import dataclass, field

from larbinpack.frontier.clock import HostClock
from larbinpack.frontier.shard import Entry, Shard

NOWHERE, TIMED, RESTING = -1, -2, -3  # its places outside the lines of the four queues


@dataclass(slots=True, eq=False)
class HostQueue:
    """One host's entries: the first of them in RAM, and the rest in the store."""

    name: str
    shard: Shard
    clock: HostClock
    window: list[Entry] = field(default_factory=list)
    taken: set[int] = field(default_factory=set)  # handed out, and not yet removed from the store
    more: bool = True
    loaded: bool = False
    held: bool = False  # while its address or robots.txt is being fetched
    leaving: bool = False
    resolved: bool = False
    keeps_place: bool = False  # when it is next due, it goes to the front of its line
    place: int = NOWHERE  # or the queue in whose line it stands
    wake: float = 0.0
    served: int = 0
