"""``python -m larbinpack``"""

from larbinpack.cli.main import main

if __name__ == "__main__":
    main()
