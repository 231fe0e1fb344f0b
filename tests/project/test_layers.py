import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "cronkit"
LAYERS = [
    *("errors", "text", "durations", "schedules", "definitions", "policy", "stores", "ledger", "runner", "api"),
    *("__init__", "contrib", "sidekiq", "testing", "launch", "cli", "dashboard", "__main__"),
]
# The dashboard words things as the command line does, and this one command starts it.
ALLOWED = {("cli/dashboard.py", "dashboard"), ("__init__.py", "testing")}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this check cannot follow"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for top, _, rest in (name.partition(".") for name in names):
            if top == "cronkit":
                yield layer if (layer := rest.partition(".")[0]) in LAYERS else "__init__"


def test_imports_point_one_way():
    upward = {
        (str(path.relative_to(PACKAGE)), layer)
        for path in PACKAGE.rglob("*.py")
        for layer in imported_layers(path)
        if LAYERS.index(layer) > LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    }
    assert upward <= ALLOWED
