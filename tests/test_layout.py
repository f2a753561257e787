"""Imports point down only."""

import ast
from importlib.util import resolve_name

from .oracles import ROOT

LAYERS = [
    {"_errors", "_files", "_progress"},
    {"_splines"},
    {"_backend", "responses"},
    {"_operators"},
    {"_spectrum", "graphs", "io", "datasets", "distributed"},
    {"_filters"},
    {"nn", "torch", "plot"},
    {"cli", "__init__"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imports(file):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}".split(".") for alias in node.names)


def test_imports_point_down():
    for file in (ROOT / "graphspec").rglob("*.py"):
        part = file.relative_to(ROOT).parts[1].removesuffix(".py")
        for name in imports(file):
            if name[0] in ("numba", "llvmlite", "cupy", "cupyx"):
                assert part == "_backend", f"{file} imports {name[0]}"
            elif name[0] == "graphspec":
                target = name[1] if name[1] in HEIGHT else "__init__"
                assert target == part or HEIGHT[target] < HEIGHT[part], f"{file} imports {target}"
