"""What a text file, an office document or a PDF costs, small and large: ``python -m benchmarks.sources``."""

import random
import tempfile
from pathlib import Path

from benchmarks.lab import Lab, isolate
from benchmarks.web import Shape, Site, pdf_of
from tests.support import offices

WORDS = Site(Shape()).words
PARAGRAPH = 50  # words
SIZES = {1000: 300, 100_000: 10}  # the words in a file, and the number of files
MAKERS = offices.MAKERS | {
    ".md": lambda heading, paragraphs: "\n\n".join([f"# {heading}", *paragraphs]).encode(),
    ".pdf": lambda heading, paragraphs: pdf_of(" ".join(paragraphs).split()),
}
VALUES = {"scope": "site", "fields": "url,title,markdown", "documents": "pdf,office", "LARBIN_DEDUP": "off"}


def crawl(ending, body, files):
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{n}{ending}" for n in range(files)]
        Path(folder, "index.html").write_text("".join(f"<p><a href={name}>{name}</a>" for name in names))
        for name in names:
            Path(folder, name).write_bytes(body)
        with Lab(seeds=1, folder=folder, latency=0) as lab:
            result = lab.crawl(JOBDIR="job", **VALUES)
    if result.pages != files + 1:
        raise SystemExit(f"{result.pages - 1} of {files} {ending} files were read")
    return result


isolate()
for ending, make in MAKERS.items():
    for words, files in SIZES.items():
        paragraphs = [
            " ".join(random.Random(n).choices(WORDS, k=PARAGRAPH)) for n in range(words // PARAGRAPH)
        ]
        body = make("Report", paragraphs)
        one, many = crawl(ending, body, 1), crawl(ending, body, files + 1)  # so that start-up cancels out
        cost = 1000 * (many.cpu - one.cpu) / files
        print(f"{ending:6}{words:8,} words {cost:8.1f} CPU ms a file, {many.megabytes:.0f} MB", flush=True)
