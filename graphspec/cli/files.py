"""A command's inputs and outputs. Outputs are checked before any work is done."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .. import io, plot
from .._errors import optional_import
from .._files import atomic_writer, require_not_input, require_writable
from .._operators import Operator, laplacian, mesh_laplacian
from ..io.graph_files import NumberedGraph, read_and_explain
from ..io.mesh_files import MESH_ENDINGS
from ..io.numbers import is_number
from ..io.source import suffix
from ..io.writing import require_csv_name
from .streams import report

_INPUTS = "graph", "signals", "readings", "restart", "features", "labels", "coords", "load_model"
_OUTPUTS = "output", "plot", "save_model", "json"


def check_outputs(arguments: Namespace) -> None:
    inputs = _given_paths(arguments, _INPUTS)
    outputs = _given_paths(arguments, _OUTPUTS)
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise ValueError("two outputs have the same name; give each its own")
    for path in outputs:
        require_not_input(path, inputs)
        require_writable(path)
    if getattr(arguments, "output", None) and not _writes_mesh(arguments):
        require_csv_name(arguments.output)
    if arguments.plot:
        figure = optional_import("matplotlib.figure", "plot").Figure()
        if _format(arguments.plot) not in figure.canvas.get_supported_filetypes():
            raise ValueError(f"--plot {arguments.plot} must end in .png, .svg, .pdf or the like")


def _is_mesh(path: str | None) -> bool:
    return suffix(path or "") in MESH_ENDINGS


def _writes_mesh(arguments: Namespace) -> bool:
    moves_vertices = arguments.command in ("filter", "interpolate") and _is_mesh(arguments.graph)
    return moves_vertices and not arguments.format and _is_mesh(arguments.output)


def check_width(arguments: Namespace, columns: int) -> None:
    if _writes_mesh(arguments) and columns != 3:
        raise ValueError(
            f"{arguments.output} needs three coordinates, and the result has {columns} columns. To "
            "smooth a surface, give the mesh again as the signals, with one response"
        )


def _given_paths(arguments: Namespace, names: tuple[str, ...]) -> list[str]:
    paths = (getattr(arguments, name, None) for name in names)
    return [path for path in paths if path]


class Input(NamedTuple):
    """A graph file or a mesh file."""

    A: sp.csr_array
    ids: Any
    decisions: dict[str, str]
    whole: io.LabelledGraph  # which knows whether the ids are names
    mesh: io.Mesh | None = None

    def operator(self, arguments: Namespace) -> Operator:
        if self.mesh and not arguments.laplacian:
            return mesh_laplacian(*self.mesh, weld=arguments.weld, device=arguments.device)
        kind = arguments.laplacian or "combinatorial"
        return laplacian(self.A, kind, signed=arguments.signed, device=arguments.device)

    def canvas(self, L: Operator, coords: Any) -> tuple[Any, Any]:
        """What `plot.signal` draws on, and where."""
        if coords is None:
            coords = self.mesh.vertices if self.mesh else plot.layout(abs(self.A))
        return L if L.surface else abs(self.A), coords


def read_graph(arguments: Namespace, directed: bool = False) -> Input:
    check_outputs(arguments)
    if _is_mesh(arguments.graph) and not arguments.format:
        return _from_mesh(io.read_mesh(arguments.graph))
    names = "format", "symmetrize", "weights", "header", "columns", "decimal", "encoding"
    options = {name: getattr(arguments, name) for name in names}
    options["signed"] = getattr(arguments, "signed", False)
    graph, decisions = read_and_explain(arguments.graph, directed=directed, **options)
    return Input(*graph, decisions, graph)


def _from_mesh(mesh: io.Mesh) -> Input:
    """The graph of the triangles' sides, with unit weights."""
    n = len(mesh.vertices)
    first = mesh.faces.ravel()
    second = np.roll(mesh.faces, 1, axis=1).ravel()
    half = sp.csr_array((first != second, (first, second)), shape=(n, n))
    ids = np.arange(n).astype(str).astype(object)
    decisions = {"format": f"a mesh of {len(mesh.faces):,} triangles"}
    graph = NumberedGraph((half + half.T).astype(float), ids)
    return Input(*graph, decisions, graph, mesh)


def table_options(arguments: Namespace) -> dict[str, Any]:
    names = "id_column", "drop_extra", "decimal", "encoding"
    return {name: getattr(arguments, name) for name in names}


def read_table(arguments: Namespace, path: str, ids: Any) -> io.Table:
    """A mesh stands for its vertices' positions."""
    if not _is_mesh(path):
        return io.read_table(path, ids, **table_options(arguments))
    vertices, faces = io.read_mesh(path)
    is_other = _is_mesh(arguments.graph) and path != arguments.graph
    if is_other and not np.array_equal(faces, io.read_mesh(arguments.graph).faces):
        raise ValueError(f"{path} must have the same faces as {arguments.graph}, and it does not")
    if len(vertices) != len(ids):
        raise ValueError(f"{path} has {len(vertices):,} vertices, but there are {len(ids):,} nodes")
    return io.Table(vertices, ["x", "y", "z"])


def read_readings(arguments: Namespace, ids: Any) -> io.Table:
    """With NaN for each gap."""
    path = arguments.readings
    frame = io.read_frame(path, ids, partial=True, **table_options(arguments))
    is_text = np.array([dtype.kind not in "biuf" for dtype in frame.dtypes])
    for name, column in frame.loc[:, is_text].items():
        cells = column.dropna().tolist()
        word = max(cells, key=lambda cell: not is_number(cell))
        if any(map(is_number, cells)) or is_text.all():
            raise ValueError(
                f"{path}: column {name!r} holds {word!r}, and a reading must be a number; leave a "
                "gap empty"
            )
        report(f"{path}: column {name!r} holds text such as {word!r}, and is left out")
    readings = frame.loc[:, ~is_text]
    return io.Table(readings.to_numpy(float), [*readings])


def read_coords(arguments: Namespace, ids: Any) -> Any:
    if not arguments.coords:
        return None
    coords = read_table(arguments, arguments.coords, ids).values
    if coords.shape[1] not in (2, 3):
        raise ValueError(f"{arguments.coords} must have 2 or 3 coordinates, not {coords.shape[1]}")
    return coords


def write_result(arguments: Namespace, ids: Any, columns: Any) -> None:
    io.write_table(arguments.output or sys.stdout, ids, columns)


def write_signals(arguments: Namespace, graph: Input, columns: list[tuple[str, Any]]) -> None:
    """As a table, or as the new positions of a mesh's vertices."""
    if graph.mesh and _writes_mesh(arguments):
        vertices = np.column_stack([values for _, values in columns])
        io.write_mesh(arguments.output, vertices, graph.mesh.faces)
    else:
        write_result(arguments, graph.ids, columns)


@contextmanager
def picture(path: str, *panels: Any) -> Iterator[list[Any]]:
    """Axes in a row, saved at the end. A panel that is given 3-D coordinates gets 3-D axes."""
    figure = optional_import("matplotlib.figure", "plot").Figure(
        (5.5 * len(panels), 4.6), layout="constrained"
    )
    axes = []
    for k, coords in enumerate(panels, 1):
        is_3d = coords is not None and coords.shape[1] == 3
        axes.append(figure.add_subplot(1, len(panels), k, projection="3d" if is_3d else None))
    yield axes
    with atomic_writer(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: str) -> str:
    return Path(path).suffix[1:].lower()
