"""Each feature through scrapy crawl, the command and the function.

``python -m benchmarks.interfaces [WORD ...]``
"""

import shutil
import sys

from benchmarks.lab import Lab, isolate

SITES = {"seeds": 50, "hosts": 50, "pages": 20}
WITH_FILES = SITES | {"pages": 6, "has_files": True}
# Each case is the shape of a closed web, and the arguments of a crawl of all of it.
CASES = {
    "start-up, one page": ({"seeds": 1, "latency": 0}, {"scope": "seeds"}),
    "a 20-page site": ({"seeds": 1, "pages": 20}, {}),
    "html": (SITES, {}),
    "markdown": (SITES, {"fields": "url,markdown"}),
    "metadata": (SITES, {"fields": "url,title,description,lang,author,published,jsonld"}),
    "extract": (SITES, {"fields": "url", "extract": '{"heading": "h2"}'}),
    "chunks": (SITES, {"fields": "url,chunks"}),
    "a folder of Markdown": (SITES, {"fields": "url,markdown", "LARBIN_CORPUS_DIR": "out"}),
    "Parquet": (SITES, {"fields": "url,markdown", "LARBIN_PARQUET_DIR": "out"}),
    "pages=all": (SITES, {"pages": "all"}),
    "a first refresh": (SITES, {"refresh": "1d"}),
    "a purpose": (SITES, {"purpose": "ai-train"}),
    "PDFs": (WITH_FILES, {"fields": "url,text", "documents": "pdf"}),
    "an audit": (WITH_FILES, {"fields": "url", "audit": "out/links.csv"}),
    "assets, into WARC": (WITH_FILES, {"fields": "url", "assets": True, "LARBIN_WARC_DIR": "out"}),
}
FUNCTION = """
import larbinpack, orjson
with open("written.jsonl", "wb") as feed:
    for page in larbinpack.crawl("seeds.txt", job="job", delay=0, settings={settings}, **{arguments}):
        feed.write(orjson.dumps(page, option=orjson.OPT_APPEND_NEWLINE))
"""


def commands(values):
    """Lower-case names are arguments, and upper-case ones settings."""
    arguments = {name: value for name, value in values.items() if name.islower()}
    settings = {name: value for name, value in values.items() if name.isupper()}
    common = ["-o", "written.jsonl", *(f"-s{name}={value}" for name, value in settings.items())]
    scrapy = ["scrapy", "crawl", "larbin", "-aseeds=seeds.txt", "-sJOBDIR=job", "-sDOWNLOAD_DELAY=0"]
    command = ["larbinpack", "crawl", "seeds.txt", "--job=job", "--delay=0"]
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in arguments.items()]
    return {
        "scrapy crawl": ["-m", *scrapy, *common, *(f"-a{name}={value}" for name, value in arguments.items())],
        "the command": ["-m", *command, *common, *flags],
        "the function": ["-c", FUNCTION.format(settings=settings, arguments=arguments)],
    }


isolate()
for case, (shape, values) in CASES.items():
    if not sys.argv[1:] or any(word in case for word in sys.argv[1:]):
        with Lab(**shape) as lab:
            for interface, command in commands(values).items():
                (lab.folder / "out").mkdir()
                print(f"{case:20} {interface:13} {lab.written_by(sys.executable, *command)}", flush=True)
                for folder in ("job", "out"):
                    shutil.rmtree(lab.folder / folder)
