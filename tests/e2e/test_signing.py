"""Cloudflare's own verifier takes what we send."""

import json
import subprocess

import pytest

from tests.e2e.test_commands import larbin

VERIFY = """
import { readFileSync } from "node:fs";
import { verify } from "web-bot-auth";
import { verifierFromJWK } from "web-bot-auth/crypto";

const { key, requests } = JSON.parse(readFileSync(0));
const verifier = await verifierFromJWK(key);
const results = requests.map(({ url, headers }) =>
  verify(new Request(url, { headers }), verifier).then(() => "ok", (error) => error.message));
console.log(JSON.stringify(await Promise.all(results)));
"""


@pytest.mark.slow
def test_the_npm_package_verifies_our_requests(project, web):
    web.tree(3)
    larbin(project, "key", "new", "key.pem")
    (key,) = json.loads(larbin(project, "key", "directory", "key.pem"))["keys"]
    assert 'tag="http-message-signatures-directory"' in larbin(
        project, "key", "headers", "key.pem", "https://bot.test"
    )
    project.crawl(
        seeds=web.url(), LARBIN_SIGNING_KEY="key.pem", LARBIN_SIGNATURE_AGENT="https://bot.test"
    ).wait()
    requests = [{"url": web.url(hit.path), "headers": dict(hit.headers)} for hit in web.hits]
    requests.append(requests[0] | {"url": web.url("/", "other")})

    project.write("package.json", "{}")
    project.write("verify.mjs", VERIFY)
    install = "npm install --no-package-lock --no-audit --no-fund --ignore-scripts web-bot-auth@0.1"
    subprocess.run(install.split(), cwd=project.folder, check=True, capture_output=True)
    given = json.dumps({"key": key, "requests": requests})
    node = ["node", "--experimental-global-webcrypto", "--no-warnings", "verify.mjs"]
    *ours, elsewhere = json.loads(subprocess.check_output(node, cwd=project.folder, input=given, text=True))
    assert ours == ["ok"] * 5 and elsewhere != "ok"
