"""An Ed25519 key: its file, and its public part as a JSON Web Key."""

import hashlib
import os
from base64 import urlsafe_b64encode
from pathlib import Path

import orjson
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from larbinpack.errors import JobError

LONGEST_FILE = 10_000


def create(path: Path) -> Ed25519PrivateKey:
    """Only its owner can read the file, and none is ever replaced."""
    key, form = Ed25519PrivateKey.generate(), serialization.PrivateFormat.PKCS8
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
    except OSError as error:
        raise JobError(f"cannot write {path}: {error.strerror}") from None
    return key


def load(name: str) -> Ed25519PrivateKey:
    if "PRIVATE KEY" in name or not (Path(name).suffix or os.path.exists(name)):  # noqa: PTH110
        raise JobError("the signing key must be given as the name of its file, and there is no such file")
    try:
        with Path(name).open("rb") as file:
            key = serialization.load_pem_private_key(file.read(LONGEST_FILE), None)
    except OSError as error:
        raise JobError(f"cannot read the key in {name}: {error.strerror}") from None
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise JobError(
            f"{name} holds no Ed25519 key in PEM without a password: make one with larbinpack key new"
        )
    return key


def public_jwk(key: Ed25519PrivateKey) -> dict[str, str]:
    """Its ``kid`` is the thumbprint of RFC 7638."""
    jwk = {"crv": "Ed25519", "kty": "OKP", "x": _base64url(key.public_key().public_bytes_raw())}
    return jwk | {"kid": _base64url(hashlib.sha256(orjson.dumps(jwk)).digest())}


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
