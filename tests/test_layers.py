"""Imports point one way, as docs/architecture.md lays them out."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parent.parent / "budget"
LAYERS = {"errors": 0, "counting": 1, "formats": 2, "billing": 3, "policy": 5, "integrations": 6, "cli": 6}
TOP_LEVEL = 4
MODULES = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or not path.name.startswith("__")]


def imported_by(path):
    """What a module imports from the package when it runs."""
    module = ast.parse(path.read_text("utf-8"))
    module.body = [statement for statement in module.body if not isinstance(statement, ast.If)]
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("budget"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_imports_point_up(path):
    own = LAYERS.get(path.relative_to(PACKAGE).with_suffix("").parts[0], TOP_LEVEL)
    assert [name for name in imported_by(path) if LAYERS.get(name, TOP_LEVEL) > own] == []
