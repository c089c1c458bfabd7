from scrapy.commands import ScrapyCommand


class Command(ScrapyCommand):
    def short_desc(self) -> str:
        return ""

    def run(self, args: list[str], opts: object) -> None: ...
