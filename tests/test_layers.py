"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(path):
    """The package's modules that a file imports, at its top or inside a function."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in named}
    return found & MODULES.keys() - {"tenfill"}


IMPORTS = {name: imports_of(path) for name, path in MODULES.items() if name != "tenfill"}


def test_a_package_imports_only_from_the_layers_below_it():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    depth = {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    pairs = {
        (name.split(".")[1], other.split(".")[1]) for name, others in IMPORTS.items() for other in others
    }
    assert len(pairs) > 50
    assert {(own, other) for own, other in pairs if own != other and depth[own] >= depth[other]} == set()


def test_no_module_imports_itself_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(IMPORTS)


def test_a_local_fit_loads_neither_dask_nor_the_plots():
    code = "import sys, tenfill; tenfill.CPCompleter().fit([[0, 0], [0, 1]], [1, 2]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tenfill.inference.cp" in loaded
    assert not {"dask", "distributed", "matplotlib"} & set(loaded)
