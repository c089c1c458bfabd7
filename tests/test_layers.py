"""Imports run in one direction, and only the edge knows Scrapy."""

import ast
import graphlib
import subprocess
import sys

from tests.support.project import ROOT

PURE = ["urls", "seen", "frontier"]
CORE = [*PURE, "summary", "errors", "options", "stores", "extract", "net", "job", "policy", "core"]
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
    script = "import sys, larbinpack.run; print({'scrapy', 'twisted'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_private_names_are_imported_nowhere():
    """scrapy_ext/hooks.py reaches them as attributes, which ruff forbids everywhere else."""
    for module in MODULES:
        for name in imports_of(module):
            assert not (name.startswith(("scrapy.", "aiohttp.")) and "._" in name), (module, name)
