"""What the settings ask to be read of each page, checked before the crawl starts."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from larbinpack.errors import JobError, missing_extra
from larbinpack.extract.document import TEXT_FIELDS, Wanted
from larbinpack.frontier.robots import product_tokens
from larbinpack.options import PAGE_FIELDS, Options

if TYPE_CHECKING:
    from larbinpack.extract.selectors import Selector


def wanted_by(options: Options, *, anchor_texts: bool) -> Wanted:
    has_text = any(name in options.fields for name in TEXT_FIELDS)
    if not (options.fields or options.extract):
        raise JobError("LARBIN_FIELDS names no field")
    for name in ("select", "exclude", "documents"):
        if getattr(options, name) and not has_text:
            raise JobError(f"{name} is for text and markdown: add one of them to fields")
    if options.documents and not find_spec("anydoc"):
        raise missing_extra(f"documents={','.join(options.documents)}", "documents")
    if (has_text or options.extract or options.dedup == "near") and not find_spec("turbohtml"):
        raise JobError(
            "text, markdown, extract and LARBIN_DEDUP = 'near' need turbohtml, which has no wheel for"
            " this platform: pip install turbohtml builds it, given a compiler"
        )
    return Wanted(
        fields=options.fields,
        agents=product_tokens(options.scrapy.robots_user_agent),
        select=_checked("LARBIN_SELECT", options.select),
        exclude=_checked("LARBIN_EXCLUDE", options.exclude),
        selectors=_selectors(options),
        documents=options.documents,
        chunk_size=options.chunk_size,
        sketch=options.dedup == "near",
        anchor_texts=anchor_texts,
        references=options.images,
    )


def _checked(setting: str, selector: str | None) -> str | None:
    if selector:
        from larbinpack.extract.content import check_selector  # its parser takes long to import

        try:
            check_selector(selector)
        except ValueError as error:
            raise JobError(f"{setting} is wrong: {error}") from None
    return selector


def _selectors(options: Options) -> tuple[Selector, ...]:
    if not options.extract:
        return ()
    from larbinpack.extract.selectors import parse_selectors

    for name in options.extract.keys() & {*options.fields, "change", "moved_to"}:
        hint = ", or leave that out of fields" if name in PAGE_FIELDS else ""
        raise JobError(
            f"LARBIN_EXTRACT is wrong: pages have a field {name} already; choose another name{hint}"
        )
    try:
        return parse_selectors(options.extract)
    except ValueError as error:
        raise JobError(f"LARBIN_EXTRACT is wrong: {error}") from None
