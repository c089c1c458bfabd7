"""A flag for each of the larbin spider's arguments, made from its declaration."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from larbinpack.errors import JobError
from larbinpack.options import ARGUMENTS, DECLARED, DEFAULT_FIELDS, PAGE_FIELDS
from larbinpack.scrapy_ext.arguments import adds_up, is_pattern, merged
from larbinpack.values import Parser, flag


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to crawl and to write")
    for name, setting in ARGUMENTS.items():
        how: dict[str, Any] = {"dest": name, "action": "append"}
        if DECLARED[setting].metadata["parse"] is flag:
            how |= {"action": "append_const", "const": "true"}
        else:
            how["metavar"] = _placeholder(name)
        group.add_argument(_flag(name), help=_help(name), **how)
        if "_" in name:
            group.add_argument(f"--{name}", help=argparse.SUPPRESS, **how)


def arguments_in(opts: argparse.Namespace) -> dict[str, Any]:
    arguments = {name: merged(name, values) for name in ARGUMENTS if (values := getattr(opts, name))}
    for name, value in arguments.items():
        try:
            if value != "":
                DECLARED[ARGUMENTS[name]].metadata["parse"](value)
        except (TypeError, ValueError) as error:
            raise JobError(f"{_flag(name)} is wrong: {error}") from None
    return arguments


def checked(parse: Parser) -> Callable[[str], Any]:
    """For ``type=``, which shows the words of no other exception."""

    def check(value: str) -> Any:
        try:
            return parse(value)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return check


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _placeholder(name: str) -> str:
    declared = DECLARED[ARGUMENTS[name]]
    if is_pattern(name):
        return "REGEX"
    if declared.metadata["meaning"].startswith("CSS"):
        return "CSS"
    return "N" if isinstance(declared.default, int) else name.upper()


def _help(name: str) -> str:
    declared = DECLARED[ARGUMENTS[name]]
    meaning: str = declared.metadata["meaning"].replace("`", "").replace("%", "%%")
    if meaning[1].islower() or meaning[1] == " ":
        meaning = meaning[0].lower() + meaning[1:]
    if name == "fields":
        others = ", ".join(field for field in PAGE_FIELDS if field not in DEFAULT_FIELDS)
        return f"the fields to write, with commas (default: {', '.join(DEFAULT_FIELDS)}; also: {others})"
    if adds_up(name):
        return f"{meaning} (may be repeated)"
    return f"{meaning} (default: {declared.default})" if declared.default else meaning
