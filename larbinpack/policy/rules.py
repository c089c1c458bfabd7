"""The settings that decide which links are followed, as the job stores them."""

from __future__ import annotations

from typing import Any

from larbinpack.options import Options

_PLAIN = (
    "scope",
    "specific",
    "max_pages",
    "max_host_pages",
    "depth_in_site",
    "max_repeats",
    "images",
    "any_type",
)


def rules_of(options: Options) -> dict[str, Any]:
    return {
        **{f"LARBIN_{name.upper()}": getattr(options, name) for name in _PLAIN},
        "LARBIN_ALLOW": options.allow and options.allow.pattern,
        "LARBIN_DENY": options.deny and options.deny.pattern,
        "LARBIN_FORBIDDEN_EXTENSIONS": list(options.forbidden_extensions),
        "LARBIN_IGNORED_PARAMS": list(options.ignored_params),
        "DEPTH_LIMIT": options.scrapy.depth_limit,
        "URLLENGTH_LIMIT": options.scrapy.max_url_length,
    }
