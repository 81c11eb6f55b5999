"""Imports point down the table of layers in the architecture page."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROWS = re.findall(r"^\| \w+ \| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE)
DEPTH = {module: depth for depth, row in enumerate(ROWS) for module in re.findall(r"`(\w+)`", row)}


def test_imports_point_downward():
    upward = []
    for path in (ROOT / "svmqp").rglob("*.py"):
        module = path.relative_to(ROOT / "svmqp").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if module.startswith("__") or not isinstance(node, ast.ImportFrom) or not node.module.startswith("svmqp"):
                continue
            targets = node.module.split(".")[1:2] or [alias.name for alias in node.names if alias.name in DEPTH]
            upward += [(path.name, target) for target in targets if DEPTH[target] < DEPTH[module]]
    assert len(ROWS) == 7 and upward == []
