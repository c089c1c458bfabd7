"""``larbinpack key``"""

from __future__ import annotations

import argparse
from pathlib import Path

import orjson

from larbinpack.cli.command import Command
from larbinpack.cli.flags import checked
from larbinpack.errors import JobError
from larbinpack.features.signing import keys
from larbinpack.features.signing.signer import Signer
from larbinpack.urls.parse import normalize
from larbinpack.values import number

ACTIONS = {
    "new": "make a key in FILE",
    "directory": "print its public part, to serve at /.well-known/http-message-signatures-directory",
    "headers": "print the signed headers for that answer, on the site at URL",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=ACTIONS, help="; ".join(map(": ".join, ACTIONS.items())))
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("url", metavar="URL", nargs="?")
    parser.add_argument(
        "--days",
        type=checked(number(int, 1, 3650)),
        default=7,
        help="for which the headers hold (default: 7)",
    )


def run(command: Command, opts: argparse.Namespace) -> None:
    if opts.action == "new":
        key_id = keys.public_jwk(keys.create(Path(opts.file)))["kid"]
        print(f"The key {key_id} is in {opts.file}. Keep that file secret.")
    elif opts.action == "directory":
        print(orjson.dumps({"keys": [keys.public_jwk(keys.load(opts.file))]}).decode())
    elif url := normalize(opts.url or ""):
        for name, value in Signer(keys.load(opts.file)).for_directory(url, int(opts.days) * 86400).items():
            print(f"{name}: {value}")
    else:
        raise JobError(
            f"name the site that serves the key: {command.program} key headers FILE https://example.com"
        )
