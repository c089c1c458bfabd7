"""Public test suites, run from the folder that LARBINPACK_CASES names. They are not part of the project."""

import json
import os
import re
from base64 import b64decode, urlsafe_b64decode
from pathlib import Path
from urllib.parse import unquote

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from larbinpack.extract import sitemaps
from larbinpack.features.signing.signer import Signer, authority_of
from larbinpack.frontier import robots
from larbinpack.urls.parse import Base, normalize, split

FOLDER = os.environ.get("LARBINPACK_CASES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="LARBINPACK_CASES names no folder of public cases")


def cases(name):
    return json.loads(Path(FOLDER, f"{name}-cases.json").read_text())["cases"]


def test_googles_robots_cases():
    for case in cases("robots"):
        body, url = b64decode(case["robots_b64"]), normalize(case["url"])
        rules, path = robots.parse(body, robots.product_tokens(case["agent"])), split(url)[1]
        # These cases predate RFC 9309, under which an Allow matches however it is percent-encoded.
        by_the_rfc = "non-ascii" in case["file"] and f"Allow: {unquote(path)}\n" in unquote(body.decode())
        assert (rules.forbidding(path) is None) == (case["allowed"] or by_the_rfc), case


def test_the_url_standards_cases():
    for case in cases("url"):
        assert Base(case["base"]).join(case["input"]) == case["href"], case


def test_crawler_commons_sitemap_cases():
    for case in cases("sitemap"):
        data = b64decode(case["body_b64"])
        assert sitemaps.is_sitemap(data), case["name"]
        found = sitemaps.read(data)
        assert len(found.pages + found.sitemaps) == case["expected_url_count"], case["name"]


def test_cloudflares_signatures():
    for case in cases("web-bot-auth"):
        signer = Signer(Ed25519PrivateKey.from_private_bytes(urlsafe_b64decode(case["key"]["d"] + "=")))
        names = re.search(r"\((.*)\)", case["signature_input"])[1].split()
        values = [authority_of(case["target_url"]), case.get("signature_agent", "").rpartition("=")[2]]
        times = case["created_ms"] // 1000, case["expires_ms"] // 1000
        signed = signer.sign(
            dict(zip(names, values, strict=False)), "web-bot-auth", times, case["nonce"], case["label"]
        )
        assert signed == {"Signature-Input": case["signature_input"], "Signature": case["signature"]}
