"""The resolver, in a network namespace whose only name server is this file."""

import asyncio
import json
import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest

from larbinpack.net.dns import Resolver

ZONE = {"site.test": "127.0.0.5", "wiki.team.good.test": "127.0.0.6", "wiki.good.test": "127.0.0.7"}
EXPECTED = {
    "site.test": ["127.0.0.5"],  # though a search domain fails
    "wiki.team": ["127.0.0.6"],  # under the search domain after the one that fails
    "wiki": ["127.0.0.7"],
    "gone.test.": "final",
    "x.broken.test.": "passing",
    "a..test": "final",
}


class NameServer(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, peer):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += size + 1
        name, record = ".".join(labels), b""
        if name in ZONE and query[at + 1 : at + 3] == b"\0\1":
            record = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ZONE[name])
        code = 0 if name in ZONE else 2 if name.endswith("broken.test") else 3
        head = query[:2] + struct.pack("!5H", 0x8180 | code, 1, bool(record), 0, 0)
        self.transport.sendto(head + query[12 : at + 5] + record, peer)


async def look_up_all():
    await asyncio.get_running_loop().create_datagram_endpoint(NameServer, local_addr=("127.0.0.1", 53))
    resolver, results = Resolver(), {}
    for name in EXPECTED:
        answer = await resolver.lookup(name)
        results[name] = answer.addresses or ("final" if answer.is_final else "passing")
    await resolver.close()
    print(json.dumps(results))


def test_names_resolve_as_the_system_resolves_them(tmp_path):
    unshare = ["unshare", "-nm" if os.geteuid() == 0 else "-rnm"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*unshare, "true"]):
        pytest.skip("it needs unshare and ip, and the right to make a network namespace")
    conf = tmp_path / "resolv.conf"
    conf.write_text("nameserver 127.0.0.1\nsearch broken.test good.test\noptions ndots:5\n")
    enter = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"'
    output = subprocess.check_output(
        [*unshare, "sh", "-c", enter, conf, sys.executable, __file__], timeout=60
    )
    assert json.loads(output) == EXPECTED


if __name__ == "__main__":
    asyncio.run(look_up_all())
