import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    files = [*ROOT.glob("curation/**/*.py"), *ROOT.glob("flows/*.py")]
    nodes = (node for file in files for node in ast.parse(file.read_text()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_map_names_every_package():
    page = (ROOT / "ARCHITECTURE.md").read_text()
    packages = [file.parent.name for file in ROOT.glob("curation/*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in page] == []
