"""Imports point down only, and each layer keeps to the interface of the one below."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from graphspec._backend.cpu.disk_cache import sources

from .oracles import ROOT

LAYERS = [
    {"_cells", "_dates", "_errors", "_files", "_masked", "_progress", "_types"},
    {"_planning", "_stored", "_archive"},
    {"_splines"},
    {"_backend", "responses"},
    {"_solvers"},
    {"_operators"},
    {"_spectrum", "graphs", "io", "datasets", "distributed"},
    {"_filters"},
    {"_tasks", "_migration"},
    {"nn"},
    {"_learning"},
    {"torch", "plot", "sklearn", "testing", "_saving"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}
BELOW_NN = [part for part in HEIGHT if part.startswith("_") and HEIGHT[part] < HEIGHT["nn"]]
SOURCES = [*(ROOT / "graphspec").rglob("*.py")]
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCES
}
# The one import that points up: `nn` exports the estimators, and loads them on first use.
LAZY_EXPORT = ("graphspec.nn", "graphspec._learning")


def parsed(file):
    return ast.parse(file.read_text(encoding="utf-8"))


def module_of(name):
    return next(
        (found for k in range(len(name), 0, -1) if (found := ".".join(name[:k])) in FILES), None
    )


def imports(file, nodes=None):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(parsed(file)) if nodes is None else nodes:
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
    graph = {name: {*map(module_of, imports(file))} - {name} for name, file in FILES.items()}
    assert len([*TopologicalSorter(graph).static_order()]) > len(FILES) / 2  # a cycle would raise


def files_imported(file, nodes):
    return {FILES[module] for name in imports(file, nodes) if (module := module_of(name))}


def modules_of_kernels():
    """The files that load Numba when they are imported."""
    users = {file for file in SOURCES if any(name[0] == "numba" for name in imports(file))}
    return {file for file in SOURCES if "cpu" in file.parts[-2:] or sources(file) & users}


def test_kernels_are_imported_only_while_loading_kernels():
    kernels = modules_of_kernels()
    for file in {*SOURCES} - kernels:
        nodes = [*ast.walk(parsed(file))]
        guarded = [
            statement
            for node in nodes
            if isinstance(node, ast.With) and "loading_kernels()" in ast.unparse(node.items[0])
            for statement in node.body
        ]
        assert all(isinstance(statement, ast.ImportFrom) for statement in guarded), file
        for node in nodes:
            if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
                guarded += node.body
        assert not kernels & files_imported(file, {*nodes} - {*guarded}), file
    assert all(file.name != "__init__.py" or file.parent.name == "cpu" for file in kernels)


def test_the_disk_cache_sees_every_file_that_kernels_import():
    for file in modules_of_kernels():
        assert files_imported(file, parsed(file).body) <= sources(file), file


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
