"""Imports run one way, in the order of the table in CONTRIBUTING.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
TABLE = re.search(r"\| Where .*?\n\n", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.DOTALL)[0]
ROWS = re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE)
LAYER = {name: k for k, row in enumerate(ROWS) for name in re.findall(r"`(\w+)", row)}


def imports(path):
    """Yield the full name of all that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): set(imports(path))
    for path in (ROOT / "jmlib").rglob("*.py")
    if path != ROOT / "jmlib" / "__init__.py"
}
EDGES = [(module, name) for module, names in IMPORTS.items() for name in names]


def part(name):
    return name.split(".")[1]


def test_the_table_lists_every_part_of_the_library():
    assert set(LAYER) == set(map(part, IMPORTS))


def test_each_part_imports_only_from_earlier_rows():
    own = [(a, b) for a, b in EDGES if b.split(".")[0] == "jmlib"]
    assert len(own) > 100
    assert not [(a, b) for a, b in own if part(a) != part(b) and LAYER[part(b)] >= LAYER[part(a)]]


def test_no_files_import_each_other():
    graph = {
        module: {name if name in IMPORTS else name.rpartition(".")[0] for name in names}
        for module, names in IMPORTS.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(IMPORTS)


def test_the_kernel_knows_no_tables_and_the_library_no_book():
    outside = {(part(module), name.split(".")[0]) for module, name in EDGES}
    assert ("kernel", "pandas") not in outside
    assert not {name for _, name in outside} & {"book", "studies", "benchmarks", "tests"}
