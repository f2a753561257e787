"""Reading and writing a triangle mesh."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backend import Array, Floats
from .._files import PathLike
from .._operators.meshes import checked_mesh
from .meshes import obj, off, ply, stl
from .meshes.polygons import triangles_of
from .source import reading, suffix, writing

_FORMATS = {".obj": obj, ".off": off, ".ply": ply, ".stl": stl}
MESH_ENDINGS = tuple(_FORMATS)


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
    r"""Read an OBJ, OFF, PLY or STL file, text or binary. It needs the ``mesh`` extra.

    It may be compressed. Vertices keep the file's order, and polygons are cut into
    triangles. An STL file repeats each vertex for each of its faces, so there equal positions
    become one vertex.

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
    format = _format_of(path)
    with reading(path) as content, np.errstate(invalid="ignore"):  # any bits may stand for a float
        polygons = format.read(content)
        return Mesh(polygons.vertices, triangles_of(polygons))


def write_mesh(path: PathLike, vertices: ArrayLike, faces: ArrayLike) -> None:
    """Write a mesh as OBJ, OFF, PLY or STL. The file appears whole or not at all.

    OBJ and OFF are text, and PLY is binary. All three keep every digit and the vertices' order.
    STL is binary, in single precision, and has no list of vertices.

    Parameters
    ----------
    path : path
        Its ending gives the format. A further ending .gz, .bz2 or .xz compresses it.
    vertices : array, shape (n, 3) or (n, 2)
        The positions.
    faces : array of int, shape (m, 3)
        The vertices of each triangle, counted from 0.

    Examples
    --------
    >>> import tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gs.io.write_mesh(f"{folder}/corner.ply", [[0, 0], [1, 0], [0, 1]], [[0, 1, 2]])
    ...     gs.io.read_mesh(f"{folder}/corner.ply").vertices.tolist()
    [[0.0, 0.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    format = _format_of(path)
    points, triangles = checked_mesh(vertices, faces)
    points = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    content = format.write(points, triangles)
    with writing(path) as file:
        file.write(content)


def _format_of(path: PathLike) -> Any:
    if suffix(path) not in _FORMATS:
        raise ValueError(f"{path}: a mesh's name must end in one of {', '.join(MESH_ENDINGS)}")
    return _FORMATS[suffix(path)]
