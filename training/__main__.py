"""Train the main-content network: python -m training PAGES

PAGES holds mixed.tar.xz, articles.tar.xz and passages.tar.xz: see training/README.md.
"""

import argparse
from pathlib import Path

from larbinpack.extract.content import network
from training.examples import examples_of
from training.fit import fit
from training.pages import read_pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="the folder of labelled pages")
    shipped = Path(network.__file__).with_name("weights.npz")
    parser.add_argument("--output", type=Path, default=shipped, help="by default, the package's own weights")
    args = parser.parse_args()
    fit(examples_of(read_pages(args.pages)), args.output)


if __name__ == "__main__":
    main()
