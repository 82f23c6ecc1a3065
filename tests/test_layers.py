"""Imports run one way, between the package's parts and between its modules."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import stegwarden


@pytest.mark.parametrize("depth", [1, 9], ids=["parts", "modules"])
def test_no_import_leads_back(depth):
    root, needs = Path(stegwarden.__file__).parent, defaultdict(set)
    for path in root.rglob("*.py"):
        own = path.relative_to(root).with_suffix("").parts[:depth]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("stegwarden."):
                module = tuple(node.module.split(".")[1:])
                names = [module, *((*module, alias.name) for alias in node.names)]
                needs[own] |= {name[:depth] for name in names} - {own}
    order = list(TopologicalSorter(needs).static_order())
    assert order.index(("messages",)) < order.index(("pipeline", "pipeline")[:depth])
