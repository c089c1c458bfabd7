"""One line is all that a project needs."""

ADDONS = {"larbinpack.Addon": 100}

SPIDER_MODULES = ["spiders"]
