"""Sites that need a browser: real builds of React and Docsify, and a small one that needs no build."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support.web import Reply

SOURCES = Path(__file__).parent.parent / "apps"


def build(folder):
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
    for command in (install, ["npm", "run", "build"]):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def script(text):
    return Reply(text, headers={"Content-Type": "text/javascript"})


def data(value):
    return Reply(json.dumps(value), headers={"Content-Type": "application/json"})


def serve_shop(web, built, size, host="shop", batch=4):
    """A React shop whose catalogue grows on scrolling. Returns the URLs of its pages."""
    paths = ["/", *(f"/products/{n}" for n in range(size))]
    for path in paths:
        web[host + path] = (built / "shop/index.html").read_text()
    for asset in (built / "shop/assets").iterdir():
        web[f"{host}/assets/{asset.name}"] = script(asset.read_bytes())
    for n in range(size):
        web[f"{host}/api/products/{n}"] = data(
            {"name": f"Kettle {n}", "description": f"It holds {n} litres."}
        )
        last = min(n + batch, size)
        web[f"{host}/api/products?from={n}"] = data(
            {"ids": [*range(n, last)], "next": last if last < size else None}
        )
    return {web.url(path, host) for path in paths}


def serve_manual(web, built, host="manual"):
    """A Docsify manual in /docs/, whose pages are #/ routes. Returns their URLs."""
    chapters = {"README": "Welcome", "install": "Installing", "guide/boiling": "Boiling"}
    web[f"{host}/docs/"] = (built / "manual/index.html").read_text()
    web[f"{host}/docs/docsify.min.js"] = script(
        (built / "node_modules/docsify/dist/docsify.min.js").read_bytes()
    )
    files = {
        name: f"# {title}\n\nAll about {title}.\n\n## Details\n\nMore.\n" for name, title in chapters.items()
    }
    files["_sidebar"] = "- [Welcome](/)\n- [Installing](install.md)\n- [Boiling](guide/boiling.md)\n"
    for name, text in files.items():
        web[f"{host}/docs/{name}.md"] = Reply(text, headers={"Content-Type": "text/markdown"})
    return {web.url(f"/docs/{route}", host) for route in ("", "#/install", "#/guide/boiling")}


def serve_small_app(web, size, host="site"):
    """Pages / and /#/1, /#/2, ... each of which fetches its text. Returns their URLs."""
    web[f"{host}/"] = Reply(
        '<title>App</title><div id="app"></div><script src="/app.js"></script>', headers={"ETag": '"shell"'}
    )
    web[f"{host}/app.js"] = script("""
        fetch('/api/' + (location.hash.slice(2) || 0), {method: 'POST', body: 'query'})
          .then(answer => answer.text()).then(html => app.innerHTML = html, () => app.innerHTML = 'Sorry')""")
    links = "".join(f'<a href="#/{n}">next</a>' for n in range(1, size))
    for n in range(size):
        web[f"{host}/api/{n}"] = f"<main><p>Text number {n}.</p></main><nav>{links}</nav>"
    return {web.url("/", host), *(web.url(f"/#/{n}", host) for n in range(1, size))}
