"""Requests for each useful page of real wikis, beside wget and stock Scrapy: ``python -m benchmarks.wikis``.

It needs Debian's ``dokuwiki``, ``mediawiki``, ``php-cli``, ``php-sqlite3``, ``php-intl`` and ``wget``. Each
wiki is filled with articles, and served by PHP's own server, whose log is what is counted.
"""

import os
import random
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.lab import TUNED_STOCK, Lab, isolate

ARTICLES, MOST_REQUESTS, PORT = 150, 3000, 8480
HOME = f"http://127.0.0.1:{PORT}/"
WORDS = re.findall("[a-z]+", Path("/usr/share/common-licenses/Apache-2.0").read_text())


def sections(number, markup):
    rng = random.Random(number)
    return "".join(markup.format(name, " ".join(rng.choices(WORDS, k=90))) for name in ("What", "How", "Why"))


def dokuwiki(folder):
    for name, source in (("www", "/usr/share"), ("data", "/var/lib"), ("conf", "/etc")):
        root = Path(source, "dokuwiki", "data" * (name == "data"))
        subprocess.run(["cp", "-rL", root, folder / name], capture_output=True, check=False)
    (folder / "www/inc/preload.php").write_text(f"<?php define('DOKU_CONF', '{folder}/conf/');")
    (folder / "conf/local.php").write_text(
        f"<?php $conf['savedir']='{folder}/data'; $conf['useacl']=1; $conf['indexdelay']=0;"
    )
    (folder / "conf/acl.auth.php").write_text("* @ALL 1\n")
    pages = {f"note{n}": sections(n, "===== {} =====\n{}\n") for n in range(ARTICLES)}
    pages["start"] = "".join(f"  * [[{name}]]\n" for name in pages)
    for name, text in pages.items():
        (folder / f"data/pages/{name}.txt").write_text(text)
    return folder / "www", r"doku\.php\?id=note(\d+)$"


def mediawiki(folder):
    def maintain(script, *words):
        command = ["php", f"/usr/share/mediawiki/maintenance/{script}.php", *words]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    os.environ["MW_CONFIG_FILE"] = str(folder / "LocalSettings.php")
    store = f"--dbtype=sqlite --dbpath={folder}/db --confpath={folder}"
    site = f"--server={HOME[:-1]} --pass=only-for-this-benchmark Notes admin"
    maintain("install", *store.split(), "--scriptpath", "", *site.split())
    pages = {f"Note{n}": sections(n, "== {} ==\n{}\n") for n in range(ARTICLES)}
    pages["Main Page"] = "".join(f"* [[{name}]]\n" for name in pages)
    for name, text in pages.items():
        (folder / f"{name}.txt").write_text(text)
    maintain("importTextFiles", "--overwrite", *(f"{name}.txt" for name in pages))
    return Path("/usr/share/mediawiki"), r"index\.php(?:/|\?title=)Note(\d+)$"


def compare(install):
    with Lab(seeds=1, hosts=1) as lab:
        (folder := lab.folder / "wiki").mkdir()
        root, article = install(folder)
        log, serve = folder / "server.log", f"exec php -d opcache.enable_cli=1 -S 127.0.0.1:{PORT} -t {root}"
        lab.spawn("sh", "-c", f"{serve} 2>> {log}")
        while socket.socket().connect_ex(("127.0.0.1", PORT)):
            time.sleep(0.1)
        (lab.folder / "seeds.txt").write_text(HOME)
        wget = f"wget -q -r -l inf --follow-tags=a -P copy {HOME} & "
        wget += f"while kill -0 $! && [ $(grep -c GET {log}) -lt {MOST_REQUESTS} ]; do sleep 1; done; "
        wget += "kill $! || true"
        crawlers = {
            "larbinpack": lambda: lab.crawl(scope="site", fields="url,title,markdown"),
            "wget": lambda: lab.run("bash", "-c", wget).wait(),
            "stock Scrapy": lambda: lab.crawl(
                "one_site_each", CLOSESPIDER_PAGECOUNT=MOST_REQUESTS, **TUNED_STOCK
            ),
        }
        for name, crawl in crawlers.items():
            log.write_text("")
            crawl()
            asked = re.findall(r"\]: GET (\S+)", log.read_text(errors="replace"))
            found = len({match[1] for path in asked if (match := re.search(article, path))})
            stopped = ", stopped unfinished" * (len(asked) >= MOST_REQUESTS)
            figures = f"{found} articles, {len(asked)} requests, {len(asked) / found:.1f} each{stopped}"
            print(f"{install.__name__:10} {name:13} {figures}", flush=True)


if __name__ == "__main__":
    isolate()
    if missing := [name for name in ("php", "wget") if not shutil.which(name)]:
        sys.exit(f"install {' and '.join(missing)} first")
    for each in (dokuwiki, mediawiki):
        compare(each)
