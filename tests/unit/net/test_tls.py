"""Certificates, and proxies."""

import asyncio
import datetime
import os
import ssl
from base64 import b64encode

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs7

from larbinpack.errors import JobError
from larbinpack.net import tls
from larbinpack.net.routes import ProxyError
from larbinpack.urls.reach import Reach
from tests.unit.net.support import OK, Net, on_loop, sized

HI = sized(b"hi")
HOST = "www.site.test"


class Party:
    """A key and its certificate. A name with a dot is a server's."""

    def __init__(self, name, issuer=None, issuer_url=None, days=1):
        self.key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        self.name, issuer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer or self
        period = now - datetime.timedelta(2), now + datetime.timedelta(days)
        draft = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), x509.random_serial_number(), *period
        ).add_extension(x509.BasicConstraints("." not in name, None), critical=True)
        if "." in name:
            draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        if issuer_url:
            place = x509.UniformResourceIdentifier(issuer_url)
            access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, place)
            draft = draft.add_extension(x509.AuthorityInformationAccess([access]), critical=False)
        self.certificate = draft.sign(issuer.key, hashes.SHA256())
        self.der, self.pem = map(self.certificate.public_bytes, (Encoding.DER, Encoding.PEM))


ROOT = Party("Root")
MIDDLE = Party("Middle", ROOT)


@pytest.fixture
def presenting(tmp_path, monkeypatch):
    """Trusts ROOT, and makes the context of a server that sends one certificate."""
    (tmp_path / "root.pem").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))

    def context(party):
        key = party.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "server.pem").write_bytes(key + party.pem)
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        made.load_cert_chain(tmp_path / "server.pem")
        return made

    return context


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
@on_loop
async def test_large_bodies_on_one_connection(presenting, version):
    party, body = Party(HOST, ROOT), os.urandom(700_000)
    async with Net(tls=lambda: tls.context(ciphers="DEFAULT", max_version=version)) as net:
        url = await net.serve(sized(body), HI, OK + b"\r\n" + body, tls=presenting(party), host=HOST)
        fetched = [await net.fetch(url) for _ in range(3)]
        assert [each.body for each in fetched] == [body, b"hi", body]
        assert fetched[1].certificate == party.der and net.connections == 1


@pytest.mark.parametrize(
    ("party", "host", "result"),
    [
        (Party("*.site.test", ROOT), "my_shop.site.test", "hi"),
        (Party("*.site.test", ROOT), "www.site.test.", "hi"),
        (Party("*.site.test", ROOT), "my_shop.deep.site.test", "not valid for"),
        (Party("*.other.test", ROOT), "my_shop.site.test", "not valid for"),
        (Party("*.site.test", ROOT, days=-1), "my_shop.site.test", "expired"),
        (Party("*.site.test"), "my_shop.site.test", "self-signed"),
        (Party("other.test", ROOT), HOST, "mismatch"),
        (Party(HOST, MIDDLE), HOST, "does not send the intermediate"),
    ],
)
@on_loop
async def test_certificates(presenting, party, host, result):
    async with Net() as net, Net(tls=lambda: tls.context(verifies=False)) as careless:
        url = await net.serve(HI, tls=presenting(party), host=host)
        outcome = await net.outcome(url)
        if result == "hi":
            assert outcome == b"hi"
        else:
            assert outcome.startswith("bad_certificate") and result in outcome and not net.requests
        assert await careless.outcome(url) == b"hi"


@pytest.mark.parametrize(
    "body",
    [
        MIDDLE.der,
        MIDDLE.pem,
        pkcs7.serialize_certificates([ROOT.certificate, MIDDLE.certificate], Encoding.DER),
    ],
    ids=["der", "pem", "pkcs7"],
)
@on_loop
async def test_missing_intermediates_are_fetched_once(presenting, body):
    async with Net() as net, Net() as authority:
        moved = sized(b"", b"Location: " + (await authority.serve(sized(body))).encode(), status=301)
        lower = Party("Lower", MIDDLE, await authority.serve(moved))
        context = presenting(Party("*.site.test", lower, await authority.serve(sized(lower.der))))
        for host in (HOST, "shop.site.test"):
            url = await net.serve(HI, tls=context, host=host)
            for _ in range(2):
                assert await net.outcome(url, headers={b"Cookie": [b"a"]}, needs_new_connection=True) == b"hi"
        assert "not valid for" in await net.outcome(await net.serve(HI, tls=context, host="other.test"))
        assert len(authority.requests) == 3 and b"Cookie" not in b"".join(authority.requests)


@pytest.mark.parametrize(
    "issuer",
    [Party("Rogue"), Party("Middle", Party("Root")), Party("a.test", ROOT), Party("Old", ROOT, days=-1)],
    ids=["own root", "forged root", "no authority", "expired"],
)
@on_loop
async def test_a_fetched_certificate_is_not_trusted_for_itself(presenting, issuer):
    async with Net() as net, Net() as authority:
        for offer in (issuer.der, MIDDLE.der, b"<html>"):
            context = presenting(Party(HOST, issuer, await authority.serve(sized(offer))))
            outcome = await net.outcome(await net.serve(HI, tls=context, host=HOST))
            assert outcome.startswith("bad_certificate") and authority.requests and not net.requests


async def relay(reader, writer, port):
    async def pump(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    site_reader, site_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(pump(reader, site_writer), pump(site_reader, writer))


async def start_proxy(net, context=None):
    async def talk(reader, writer):
        method, target, rest = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
        if b"Proxy-Authorization: Basic " + b64encode(b"me:p@ss") not in rest:
            writer.write(sized(b"Log in", status=407))
        elif method == b"CONNECT":
            writer.write(OK + b"\r\n")
            await relay(reader, writer, int(target.partition(b":")[2]))
        else:
            writer.write(sized(target))

    return f"{'https' if context else 'http'}://me:p%40ss@proxy.test:{await net.listen(talk, context)}"


@pytest.mark.parametrize("is_secure", [False, True])
@on_loop
async def test_proxies(presenting, is_secure):
    async with Net() as net:
        proxy = await start_proxy(net, presenting(Party("proxy.test", ROOT)) if is_secure else None)
        url = await net.serve(sized(bytes(200_000)), HI, tls=presenting(Party(HOST, ROOT)), host=HOST)
        fetched = await net.fetch(url, proxy=proxy)
        assert (fetched.body, fetched.address) == (bytes(200_000), None)
        assert await net.outcome(url, proxy=proxy) == b"hi" and b"Proxy" not in b"".join(net.requests)
        assert await net.outcome("http://a.test/b", proxy=proxy) == b"http://a.test/b"
        for each in (url, "http://a.test/"):
            with pytest.raises(ProxyError, match=r"the proxy proxy.test:\d+ answers 407"):
                await net.fetch(each, proxy=proxy.replace("p%40ss", "wrong"))


@on_loop
async def test_a_proxys_failure_is_named():
    async with Net() as net:
        for proxy, words in [
            (await net.serve(sized(b"", status=502)), "answers 502 to CONNECT"),
            (await net.serve(b""), "fails: the server hung up"),
            ("ftp://127.0.0.1", "one of the schemes"),
        ]:
            with pytest.raises(ProxyError, match=words):
                await net.fetch("https://a.test/", proxy=proxy)


@on_loop
async def test_socks():
    async def talk(reader, writer):
        await reader.read(100)
        writer.write(b"\5\2")
        is_known = await reader.read(100) == b"\1\2me\4p@ss"
        writer.write(b"\1\0" if is_known else b"\1\1")
        if is_known and HOST.encode() in (wish := await reader.read(100)):
            writer.write(b"\5\0\0\1" + bytes(6))
            await relay(reader, writer, int.from_bytes(wish[-2:]))

    async with Net() as net:
        url, port = await net.serve(HI, host=HOST), await net.listen(talk)
        assert await net.outcome(url, proxy=f"socks5://me:p%40ss@127.0.0.1:{port}") == b"hi"
        with pytest.raises(ProxyError, match="authentication"):
            await net.fetch(url, proxy=f"socks5://me:no@127.0.0.1:{port}")


@pytest.mark.parametrize("reach", [Reach.PUBLIC, Reach.PRIVATE])
@on_loop
async def test_a_public_sites_certificate_leads_to_no_private_address(presenting, reach):
    async with Net() as net:
        context = presenting(Party(HOST, MIDDLE, await net.serve(sized(MIDDLE.der))))
        url = await net.serve(HI, tls=context, host=HOST)  # public, as far as can be told behind a proxy
        outcome = await net.outcome(url, reach=reach, proxy=await start_proxy(net))
        assert outcome.startswith("bad_certificate") and "not a public address" in outcome


def test_settings():
    assert tls.context().options & 0x4  # OP_LEGACY_SERVER_CONNECT
    with pytest.raises(JobError, match="DOWNLOAD_TLS_MIN_VERSION must be one of"):
        tls.context(min_version="1.2")
    with pytest.raises(JobError, match="names no cipher"):
        tls.context(ciphers="nonsense")
