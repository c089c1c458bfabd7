"""Certificates that browsers accept and OpenSSL alone does not.

A server may leave out its intermediate certificate, whose address is then in its own (RFC 5280, 4.2.2.1);
and OpenSSL lets no wildcard stand for a label with an underscore. Such servers get a context of their own.
In it OpenSSL still verifies the whole chain up to a trusted root, and service_identity the host's name.
"""

from __future__ import annotations

import ssl
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from service_identity import CertificateError, VerificationError
from service_identity.cryptography import verify_certificate_hostname, verify_certificate_ip_address

from larbinpack.errors import FetchError, Reason
from larbinpack.urls.parse import is_address, normalize

LONGEST_CHAIN = 3
MOST_INTERMEDIATES = 2000
NO_ROOTS = "this Python trusts no certificates at all: install the system's, or name a file in SSL_CERT_FILE"
_UNREADABLE = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)


class Intermediates:
    def __init__(self, context: ssl.SSLContext) -> None:
        """``context`` is a new one, which verifies."""
        self.context = context
        context.check_hostname = False
        context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN  # or what is added would count as a root
        self._roots: list[x509.Certificate] = []
        with warnings.catch_warnings(action="ignore"):  # some old roots break rules that came later
            for root in context.get_ca_certs(binary_form=True):
                with suppress(*_UNREADABLE):
                    self._roots.append(x509.load_der_x509_certificate(root))
            # OpenSSL reads the roots in a folder only as it needs them, by these names.
            folder = ssl.get_default_verify_paths().capath
            for file in Path(folder).glob("????????.[0-9]") if folder else ():
                with suppress(OSError, *_UNREADABLE):
                    self._roots += x509.load_pem_x509_certificates(file.read_bytes())
        self._added: set[str] = set()

    async def complete(self, leaf: bytes, download: Callable[[str], Awaitable[bytes]]) -> None:
        """Fetch what lies between a server's certificate and a root. Add it only if a root vouches for it."""
        problem = "its issuer is not trusted, or the server does not send the intermediate certificate"
        if not self._roots:
            raise FetchError(Reason.BAD_CERTIFICATE, NO_ROOTS)
        urls: list[str] = []
        try:
            chain = [x509.load_der_x509_certificate(leaf)]
            while len(chain) <= LONGEST_CHAIN and (url := _issuer_url(chain[-1])):
                if not urls and url in self._added:
                    return
                urls.append(url)
                offered = _certificates(await download(url))
                if not (issuer := next((each for each in offered if _issued(each, chain[-1])), None)):
                    break
                chain.append(issuer)
                if any(_issued(root, issuer) for root in self._roots):
                    self._add(urls[0], chain[1:])
                    return
        except FetchError as error:
            problem = f"the server does not send its intermediate certificate, nor does {url} ({error})"
        except _UNREADABLE:
            pass
        raise FetchError(Reason.BAD_CERTIFICATE, f"bad certificate: {problem}")

    def _add(self, url: str, chain: list[x509.Certificate]) -> None:
        self.context.load_verify_locations(cadata=b"".join(each.public_bytes(Encoding.DER) for each in chain))
        if len(self._added) >= MOST_INTERMEDIATES:
            self._added.clear()
        self._added.add(url)


def check_name(leaf: bytes, host: str) -> None:
    verify = verify_certificate_ip_address if is_address(host) else verify_certificate_hostname
    try:
        verify(x509.load_der_x509_certificate(leaf), host)
    except (VerificationError, CertificateError, *_UNREADABLE):
        raise FetchError(Reason.BAD_CERTIFICATE, f"bad certificate: it is not valid for {host}") from None


def _issuer_url(certificate: x509.Certificate) -> str | None:
    """Only plain HTTP, as in browsers: the signature vouches for what comes."""
    with suppress(x509.ExtensionNotFound):
        for access in certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value:
            url = str(access.access_location.value)
            if access.access_method == AuthorityInformationAccessOID.CA_ISSUERS and url[:5] == "http:":
                return normalize(url)
    return None


def _certificates(body: bytes) -> list[x509.Certificate]:
    """One in DER, a PKCS #7 bundle, or PEM."""
    if b"-----BEGIN CERTIFICATE" in body:
        return x509.load_pem_x509_certificates(body)
    try:
        return [x509.load_der_x509_certificate(body)]
    except ValueError:
        return pkcs7.load_der_pkcs7_certificates(body)


def _issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
        return issuer.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except (InvalidSignature, TypeError, x509.ExtensionNotFound, *_UNREADABLE):
        return False
