"""Signatures after RFC 9421, in the form of draft-meunier-web-bot-auth-architecture that Cloudflare takes.

There ``Signature-Agent`` is a plain string. Later drafts make it a dictionary, which Cloudflare refuses.
"""

import secrets
import time
from base64 import b64encode

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from larbinpack.errors import JobError
from larbinpack.features.signing import keys
from larbinpack.options import Options
from larbinpack.urls.parse import normalize, split

LIFETIME = 60  # seconds; a slow connection must fit in it
DIRECTORY_TYPE = "application/http-message-signatures-directory+json"


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key, self._key_id = key, keys.public_jwk(key)["kid"]

    def sign(
        self, covered: dict[str, str], tag: str, times: tuple[int, int], nonce: str = "", label: str = "sig1"
    ) -> dict[str, str]:
        """``covered`` has each component as it is named in the signature, with its value."""
        nonce = nonce or b64encode(secrets.token_bytes(64)).decode()
        parameters = (
            f'({" ".join(covered)});created={times[0]};keyid="{self._key_id}";alg="ed25519"'
            f';expires={times[1]};nonce="{nonce}";tag="{tag}"'
        )
        lines = [
            f"{name}: {value}" for name, value in (covered | {'"@signature-params"': parameters}).items()
        ]
        signature = b64encode(self._key.sign("\n".join(lines).encode())).decode()
        return {"Signature-Input": f"{label}={parameters}", "Signature": f"{label}=:{signature}:"}

    def for_directory(self, url: str, seconds: int) -> dict[str, str]:
        """The headers with which the public key is to be served at that URL's host."""
        covered, at = {'"@authority";req': authority_of(url)}, int(time.time())
        signed = self.sign(covered, "http-message-signatures-directory", (at, at + seconds))
        return {"Content-Type": DIRECTORY_TYPE} | signed


class RequestSigner:
    """Raises JobError unless it has both a key and an agent."""

    def __init__(self, options: Options) -> None:
        if not (options.signing_key and (agent := options.signature_agent)):
            raise JobError("LARBIN_SIGNING_KEY and LARBIN_SIGNATURE_AGENT go together: set both")
        if not (agent.startswith("https://") and normalize(agent) and agent.isascii()) or set(agent) & set(
            '"\\ \r\n'
        ):
            raise JobError(
                "LARBIN_SIGNATURE_AGENT must be the https URL of the site that serves your public key"
            )
        self._signer, self._agent = Signer(keys.load(options.signing_key)), f'"{agent}"'

    def __call__(self, url: str) -> dict[bytes, list[bytes]]:
        """The headers of a request that is about to be sent."""
        covered, at = {'"@authority"': authority_of(url), '"signature-agent"': self._agent}, int(time.time())
        headers = self._signer.sign(covered, "web-bot-auth", (at, at + LIFETIME)) | {
            "Signature-Agent": self._agent
        }
        return {name.encode(): [value.encode()] for name, value in headers.items()}


def authority_of(url: str) -> str:
    """A normalized URL has its host in lower case, and no default port."""
    return split(url)[0].partition("//")[2]
