import ast

from tests.project import ROOT

LAYERS = [
    "urls",
    "seen",
    "frontier",
    "stores",
    "extract",
    "net",
    "components",
    "spider",
    "outputs",
    "console",
]
PURE = LAYERS[:3]


def imports():
    for layer in LAYERS:
        for path in (ROOT / "larbinpack" / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from ((layer, path, alias.name.split(".")) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield from ((layer, path, [*node.module.split("."), alias.name]) for alias in node.names)


def test_a_folder_imports_only_from_those_before_it():
    for layer, path, name in imports():
        if name[0] == "larbinpack":
            shared = [] if layer in PURE else ["errors", "options"]
            assert name[1] in [*shared, *LAYERS[: LAYERS.index(layer) + 1]], (path, name)
        assert layer not in PURE or name[0] not in {"scrapy", "asyncio", "time", "sqlite3", "socket"}, (
            path,
            name,
        )


def test_private_names_are_imported_in_one_place():
    for _, path, name in imports():
        if name[0] in {"scrapy", "aiohttp"} and any(part.startswith("_") for part in name):
            assert path.parent.name == "private", (path, name)
