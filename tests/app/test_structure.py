"""One word for one thing, and one place for each kind of code."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("app", "acquisition", "core", "drivers", "processing", "registration", "simulators", "storage")


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path.relative_to(ROOT).as_posix())
    assert len(homes) > 100
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_app_has_no_loose_module():
    assert {path.name for path in (ROOT / "app").glob("*.py")} == {"__init__.py", "__main__.py"}
