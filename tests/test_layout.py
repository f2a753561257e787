"""Imports point down only, and each layer keeps to the interface of the one below."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from .oracles import ROOT

LAYERS = [
    {"_cells", "_errors", "_files", "_progress", "_types"},
    {"_splines"},
    {"_backend", "responses"},
    {"_solvers"},
    {"_operators"},
    {"_spectrum", "graphs", "io", "datasets", "distributed"},
    {"_filters"},
    {"_tasks"},
    {"nn"},
    {"_learning"},
    {"torch", "plot", "sklearn", "testing"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
BELOW_NN = [part for part in HEIGHT if part.startswith("_") and HEIGHT[part] < HEIGHT["nn"]]
SOURCES = [*(ROOT / "graphspec").rglob("*.py")]
# The one import that points up: `nn` exports the estimators, and loads them on first use.
LAZY_EXPORT = ("graphspec.nn", "graphspec._learning")


def imports(file):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            if file.name == "__init__.py" and (package, module) == LAZY_EXPORT:
                continue
            yield from (f"{module}.{alias.name}".split(".") for alias in node.names)


def test_imports_point_down():
    for file in SOURCES:
        part = file.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(file):
            if name[0] in ("numba", "llvmlite", "cupy", "cupyx"):
                is_kernel = name[0] == "numba" and "_backend.cpu.jit" in file.read_text("utf-8")
                assert part == "_backend" or is_kernel, f"{file} imports {name[0]}"
            elif name[0] == "graphspec":
                target = name[1] if name[1] in HEIGHT else "__init__"
                assert target == part or HEIGHT[target] < HEIGHT[part], f"{file} imports {target}"


def test_the_trainer_loads_the_estimators_only_on_first_use():
    script = """
import sys
from graphspec import nn
assert {*nn.__all__} <= {*dir(nn)} and not hasattr(nn, "missing")
assert "graphspec._learning" not in sys.modules
from graphspec.nn import *
assert load is sys.modules["graphspec._learning"].load
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_no_modules_form_a_cycle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in SOURCES
    }

    def module_of(name):
        return next(
            (found for k in range(len(name), 0, -1) if (found := ".".join(name[:k])) in files), None
        )

    graph = {name: {*map(module_of, imports(file))} - {name} for name, file in files.items()}
    assert len([*TopologicalSorter(graph).static_order()]) > len(files) / 2  # a cycle would raise


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        (r"\b(L|graph|operator)\.kind\s*(==|!=|in |not in )", ()),  # ask for a fact
        (r"\bcopy\.copy\(", ()),  # build the object that is wanted
        (r"\b(L|graph)\._[a-z]", ()),
        (r"Allreduce", ("_backend/mpi/ranks.py",)),
        (r"\.(before|after)\b", ("_operators/", "_spectrum/light_rows.py")),
        (r"\.matrix\.|\.engine\(", (*BELOW_NN, "distributed.py", "nn/polynomial.py", "torch/")),
        (r"\.network\.", ("nn/", "_backend/")),
    ],
)
def test_layers_keep_to_their_interfaces(pattern, allowed):
    names = (
        file.relative_to(ROOT / "graphspec").as_posix()
        for file in SOURCES
        if re.search(pattern, file.read_text("utf-8"))
    )
    assert [name for name in names if not name.startswith(allowed)] == []
