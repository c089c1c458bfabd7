"""The address guard: a public page never leads the crawler to a private address."""

from larbinpack.errors import FetchError, Reason
from larbinpack.net.dns import Resolver
from larbinpack.urls.parse import is_address
from larbinpack.urls.reach import Reach, reach_needed


def literal_reach(host: str) -> Reach:
    """What can be told from the name alone. That is all there is behind a proxy, which resolves names."""
    if is_address(host):
        return reach_needed(host)
    return Reach.PRIVATE if f".{host.rstrip('.')}".endswith(".localhost") else Reach.PUBLIC


def check_name(host: str, reach: Reach) -> None:
    if literal_reach(host) > reach:
        raise FetchError(Reason.PRIVATE_ADDRESS, f"{host} is not a public address")


async def addresses_within(reach: Reach, host: str, resolver: Resolver) -> list[str]:
    """The only addresses of ``host`` that may be connected to."""
    addresses = (await resolver.lookup(host)).require(host)
    if allowed := [address for address in addresses if reach_needed(address) <= reach]:
        return allowed
    where = host if host == addresses[0] else f"{host} ({addresses[0]})"
    raise FetchError(Reason.PRIVATE_ADDRESS, f"{where} is not a public address")


def reach_after(reach: Reach, host: str, address: str | None) -> Reach:
    """Where an answer's links and redirects may lead, given the reach that it was fetched with."""
    return min(reach, reach_needed(address) if address else literal_reach(host))
