"""Which addresses a request may connect to, given where its URL was found."""

from enum import IntEnum
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_NAT64 = ip_network("64:ff9b::/96")
_IPV4_COMPATIBLE = ip_network("::/96")
# Cloud metadata services that lie outside the link-local ranges.
_METADATA = {ip_address("fd00:ec2::254"), ip_address("100.100.100.200")}


class Reach(IntEnum):
    """Each reach includes those before it."""

    PUBLIC = 0  # links on public pages
    PRIVATE = 1  # seeds, and links on private pages
    ANY = 2  # link-local too: only requests that a project's own code makes


@lru_cache(maxsize=4096)
def reach_needed(address: str | IPv4Address | IPv6Address) -> Reach:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and not ip.is_loopback:
        embedded = IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 or ip in _IPV4_COMPATIBLE else None
        ip = ip.ipv4_mapped or ip.sixtofour or embedded or ip
    if ip.is_link_local or ip.is_multicast or ip in _METADATA:
        return Reach.ANY
    site_local = isinstance(ip, IPv6Address) and ip.is_site_local
    return Reach.PUBLIC if ip.is_global and not site_local else Reach.PRIVATE
