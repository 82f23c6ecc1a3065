"""The rules of the layout in docs/architecture.md."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import stegwarden

ROOT = Path(stegwarden.__file__).parent
MODULES = {path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.rglob("*.py")}


@pytest.mark.parametrize("depth", [1, 9], ids=["parts", "modules"])
def test_no_import_leads_back(depth):
    needs = defaultdict(set)
    for path, tree in MODULES.items():
        own = path.with_suffix("").parts[:depth]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("stegwarden."):
                module = tuple(node.module.split(".")[1:])
                names = [module, *((*module, alias.name) for alias in node.names)]
                needs[own] |= {name[:depth] for name in names} - {own}
    order = list(TopologicalSorter(needs).static_order())
    assert order.index(("messages",)) < order.index(("pipeline", "pipeline")[:depth])


def parts_that_use(attribute):
    return {
        path.parts[0]
        for path, tree in MODULES.items()
        if any(isinstance(node, ast.Attribute) and node.attr == attribute for node in ast.walk(tree))
    }


def test_no_entry_point_commits_or_knows_of_replicas():
    assert "pipeline" in parts_that_use("durable")
    assert not parts_that_use("durable") & {"proxy", "intercept", "api.py"}
    assert {path.parts[0] for path, tree in MODULES.items() if "store.shared" in ast.unparse(tree)} == {
        "state"
    }
