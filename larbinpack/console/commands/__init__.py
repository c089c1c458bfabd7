"""The subcommands of ``scrapy larbin``."""
