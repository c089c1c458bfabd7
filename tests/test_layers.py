"""Imports run in one direction, and only the edge knows Scrapy."""

import ast
import graphlib
import re
import subprocess
import sys
from importlib import import_module

import pytest

from tests.support.project import ROOT

PURE = ["urls", "seen", "frontier"]
CORE = [
    *PURE,
    "plumbing",
    "summary",
    "errors",
    "values",
    "options",
    "stores",
    "extract",
    "net",
    "job",
    "fetch",
    "crawling",
]
CORE += ["features", "run", "build"]
LAYERS = [*CORE, "outputs", "monitor", "scrapy_ext", "api", "cli", "__main__"]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "larbinpack").rglob("*.py")
    if path.parent != ROOT / "larbinpack" or path.name != "__init__.py"
}


def imports_of(module):
    """Also those inside functions, and those for the type checker."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in MODULES or not name.startswith("larbinpack.") else node.module


def layer_of(module):
    return module.split(".")[1]


def test_a_folder_imports_only_from_those_before_it():
    for module in MODULES:
        for name in MODULES.keys() & imports_of(module):
            assert LAYERS.index(layer_of(name)) <= LAYERS.index(layer_of(module)), (module, name)


def test_only_the_build_the_outputs_the_commands_and_features_that_say_so_import_a_feature():
    for module in MODULES:
        used = {name.split(".")[2] for name in imports_of(module) if name.startswith("larbinpack.features.")}
        if layer_of(module) == "features" and module.count(".") > 1:
            own = module.split(".")[2]
            assert used <= {own, *getattr(import_module(f"larbinpack.features.{own}"), "USES", ())}, module
        else:
            assert not used or layer_of(module) in ("build", "outputs", "cli"), module


@pytest.mark.parametrize(
    ("arguments", "features"),
    [
        ({}, ["patterns", "sitemaps", "usage"]),
        (
            {"audit": "a.csv", "header": "X-Token: a"},
            ["assets", "audit", "login", "patterns", "sitemaps", "usage"],
        ),
    ],
)
def test_a_crawl_imports_only_the_features_that_are_on(project, web, arguments, features):
    folders = "{name.split('.')[2] for name in sys.modules if name.startswith('larbinpack.features.')}"
    project.configure(f"import atexit, sys\natexit.register(lambda: print('on:', sorted({folders})))")
    web.tree(3)
    run = project.crawl(seeds=web.url(), JOBDIR="job", LARBIN_STATUS_PORT=0, **arguments)
    assert f"on: {features}" in run.wait().log


def test_a_links_kind_is_told_from_its_flags_in_one_file():
    telling = re.compile(
        r"\bkind_in\(|\.kind (is|==|!=|in) (not )?\(?[A-Z]|& \(?(PAGE|SITEMAP|GUESSED_SITEMAP|CHECK|ASSET)"
    )
    files = [path.name for path in MODULES.values() if telling.search(path.read_text())]
    assert sorted(files) == ["kinds.py", "link.py"]  # the second only calls the first


def test_no_files_import_each_other_in_a_circle():
    graph = {module: MODULES.keys() & imports_of(module) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_bottom_folders_do_no_input_or_output():
    for module in (module for module in MODULES if layer_of(module) in PURE):
        assert not {name.split(".")[0] for name in imports_of(module)} & {
            "asyncio",
            "time",
            "sqlite3",
            "socket",
        }


def test_the_core_loads_neither_scrapy_nor_twisted():
    script = "import sys, larbinpack.build; print({'scrapy', 'twisted'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_private_names_are_imported_nowhere():
    """scrapy_ext/hooks.py reaches them as attributes, which ruff forbids everywhere else."""
    for module in MODULES:
        for name in imports_of(module):
            assert not (name.startswith(("scrapy.", "aiohttp.")) and "._" in name), (module, name)
