"""Cookies along one chain of redirects. Each is its domain, scheme, name and value."""

from __future__ import annotations

from typing import Any

from larbinpack.net.messages import Fetched
from larbinpack.urls.parse import domain_of, host_of, split

MOST_COOKIES = 30


def after(cookies: list[Any], fetched: Fetched) -> list[Any]:
    jar = {(cookie[0], cookie[2]): cookie for cookie in cookies}
    host = host_of(split(fetched.url)[0])
    for line in fetched.headers.get(b"Set-Cookie", ()):
        pair, *rest = line.decode(errors="replace").split(";")
        attributes = dict(attribute.strip().lower().partition("=")[::2] for attribute in rest)
        name, _, value = pair.strip().partition("=")
        domain = attributes.get("domain", "").lstrip(".")
        is_shared = f".{host}".endswith(f".{domain}") and domain_of(domain) == domain_of(host)
        domain = f".{domain}" if is_shared else host
        if pair.isprintable() and len(pair) <= 4096:
            jar[domain, name] = [domain, "https" if "secure" in attributes else "http", name, value]
    return list(jar.values())[-MOST_COOKIES:]


def header(cookies: list[Any], url: str) -> bytes | None:
    host = host_of(split(url)[0])
    pairs = [
        f"{name}={value}"
        for domain, scheme, name, value in cookies
        if url.startswith(scheme) and (host == domain or (domain[0] == "." and f".{host}".endswith(domain)))
    ]
    return "; ".join(pairs).encode() or None
