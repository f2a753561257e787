"""Reading a triangle mesh."""

from __future__ import annotations

import codecs
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._errors import optional_import
from .._files import PathLike
from .._operators.meshes import checked_mesh
from .source import FileError, blaming, reading, suffix

MESH_ENDINGS = ".obj", ".off", ".ply", ".stl"


class Mesh(NamedTuple):
    """A surface of triangles.

    Attributes
    ----------
    vertices : ndarray, shape (n, 3)
        The positions.
    faces : ndarray of int, shape (m, 3)
        The vertices of each triangle, counted from 0.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> vertices, faces = gs.io.Mesh(np.eye(3), np.array([[0, 1, 2]]))
    """

    vertices: Floats
    faces: Array


def read_mesh(path: PathLike) -> Mesh:
    r"""Read an OBJ, OFF, PLY or STL file, compressed or not. It needs the ``mesh`` extra.

    Vertices keep the file's order, and polygons are cut into triangles. An STL file repeats each
    vertex for each of its faces, so there equal positions become one vertex.

    Parameters
    ----------
    path : path
        Its ending gives the format.

    Returns
    -------
    Mesh
        The vertices and the faces, as `mesh_laplacian` takes them.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphspec as gs
    >>> text = "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "corner.off")).write_text(text)
    ...     gs.io.read_mesh(path).faces
    array([[0, 1, 2]])
    """
    igl = optional_import("igl", "mesh")
    kind = suffix(path)
    with reading(path) as content, tempfile.TemporaryDirectory() as folder:
        if kind not in MESH_ENDINGS:
            raise FileError(f"a mesh's name must end in one of {', '.join(MESH_ENDINGS)}")
        copy = Path(folder, f"mesh{kind}")  # libigl reads only unpacked files
        copy.write_bytes(content.removeprefix(codecs.BOM_UTF8))
        try:
            vertices, faces = igl.read_triangle_mesh(str(copy))
        except (RuntimeError, ValueError):  # its message would name only the copy
            raise FileError(f"it is not a whole {kind[1:].upper()} file") from None
        with blaming("it holds no valid mesh"):
            vertices, faces = checked_mesh(vertices, faces)
    if kind == ".stl":
        _, first, same = np.unique(vertices, return_index=True, return_inverse=True, axis=0)
        # Positions are numbered in the order of their first appearance.
        numbers = np.argsort(np.argsort(first))[same.ravel()]
        vertices = vertices[np.sort(first)]
        faces = numbers[faces]
    return Mesh(vertices, faces)
