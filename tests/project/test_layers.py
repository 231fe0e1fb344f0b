"""The shape of the package, as docs/architecture.md describes it."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "cronkit"
TREES = {path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
LAYERS = [
    *(
        "errors",
        "text",
        "durations",
        "uptime",
        "projects",
        "schedules",
        "definitions",
        "policy",
        "stores",
        "storage",
        "worker",
    ),
    *("runner", "client", "application", "testing", "__init__", "contrib", "sources", "launch", "display"),
    *("dashboard", "cli", "__main__"),
]


def imports():
    """Pairs of a module and one that it imports: at its top, inside a function, or only for a type checker."""
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import, which this check cannot follow"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            for top, *parts in (name.split(".") for name in names):
                if top == "cronkit":
                    candidates = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
                    yield module, next(one for one in map(tuple, candidates) if one in TREES)


def test_imports_point_one_way():
    assert [(one, other) for one, other in imports() if LAYERS.index(other[0]) > LAYERS.index(one[0])] == []


def test_no_modules_or_packages_import_each_other():
    graph = defaultdict(set)
    for one, other in imports():
        depth = next(depth for depth, (a, b) in enumerate(zip(one, other, strict=False), 1) if a != b)
        graph[one[:depth]].add(other[:depth])
    assert len(list(TopologicalSorter(graph).static_order())) > len(LAYERS)  # It raises on a cycle, and names it.


def test_no_class_name_is_defined_twice():
    names = Counter(node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_architecture_page_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()] == []
