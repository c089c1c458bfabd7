"""The audit as one web page, grouped by target. It has no script, and loads nothing."""

from collections import defaultdict
from html import escape
from typing import IO

from larbinpack.features.audit.findings import Finding, Findings, linked_from, most_linked_first

_MOST_PAGES_SHOWN = 5  # a longer list is folded
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Link audit</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
nav a { margin-right: 1.5rem; }
h2::first-letter { text-transform: uppercase; }
details { border-top: 1px solid #8886; padding: .5rem 0; }
summary { cursor: pointer; }
small { display: block; margin-left: 1.1rem; font-size: .9rem; opacity: .8; }
</style>
<h1>Link audit</h1>
"""


def write_page(file: IO[str], findings: Findings, headline: str) -> int:
    """Returns the number of findings."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.verdict, finding.target].append(finding)
    found = {verdict: targets for verdict, targets in findings.pages_by_target.items() if targets}
    menu = [f'<a href="#{_id(verdict)}">{len(targets):,} {verdict}</a>' for verdict, targets in found.items()]
    file.write(f"{_HEAD}<p>{escape(headline)}</p>\n<nav>{' '.join(menu) or 'No target has a fault.'}</nav>\n")
    for verdict, targets in found.items():
        file.write(f'<h2 id="{_id(verdict)}">{verdict}</h2>\n')
        for is_own, place in ((True, "On this site"), (False, "On other sites")):
            if listed := [pair for pair in most_linked_first(targets) if findings.is_own(pair[0]) is is_own]:
                file.write(f"<h3>{place} ({len(listed):,})</h3>\n")
                file.writelines(_group(groups[verdict, target], pages) for target, pages in listed)
    return sum(map(len, groups.values()))


def _group(findings: list[Finding], pages: int) -> str:
    first = findings[0]
    facts = [first.reason, first.redirects and f"redirects: {first.redirects}", linked_from(pages)]
    sources = "".join(
        f"<li>{_link(each.page)} ({escape(each.kind)}) <bdi>{escape(each.text)}</bdi></li>\n"
        for each in sorted(findings, key=lambda each: each.page)
        if each.page
    )
    is_open = first.verdict == "broken" and pages <= _MOST_PAGES_SHOWN
    return (
        f"<details{' open' if is_open else ''}><summary>{_link(first.target)}"
        f"<small>{escape(' · '.join(filter(None, facts)))}</small></summary>\n<ul>{sources}</ul></details>\n"
    )


def _link(url: str) -> str:
    text = escape(url)
    return f'<a href="{text}">{text}</a>' if url.startswith(("http://", "https://")) else f"<bdi>{text}</bdi>"


def _id(verdict: str) -> str:
    return verdict.replace(" ", "-")
