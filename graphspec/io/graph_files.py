"""Reading a graph."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse as sp

from .._backend import HOST, Array
from .._backend.host import as_scipy
from .._errors import one_of
from .._files import PathLike
from .._operators.adjacency import read_symmetric
from .edge_lists import Edges, read_edges
from .text import TextTable, opened, suffix

MAX_NODES = 100_000_000
_BANNER = b"%%matrixmarket"
_SETTLE = "say how to combine them with symmetrize= (--symmetrize): max, mean or sum"


class LabelledGraph(NamedTuple):
    """A graph with the names of its nodes.

    Attributes
    ----------
    adjacency : csr_array, shape (n, n)
        Symmetric.
    ids : ndarray of str, shape (n,)
    """

    adjacency: sp.csr_array
    ids: Array


def read_graph(
    path: PathLike,
    *,
    symmetrize: str | None = None,
    header: bool | None = None,
    columns: Sequence[str | int] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> LabelledGraph:
    """Read an edge list, a Matrix Market file or a SciPy .npz, compressed or not.

    An edge list's ids are labels, sorted as numbers if all are digits and otherwise as text.
    Matrix Market's nodes are named from 1, and those of an .npz from 0.

    Parameters
    ----------
    path : path
    symmetrize : {"max", "mean", "sum"}, optional
        How to combine all the listings of one edge, or a matrix's two directions. Without it,
        differing weights are an error.
    header : bool, optional
        Whether an edge list has a header, for when the file leaves that open.
    columns : list of str or int, optional
        The two ends and then any weight, as header names or as numbers from 0.
    decimal : {".", ","}, optional
        The decimal sign, for when the file leaves that open.
    encoding : str

    Returns
    -------
    LabelledGraph
    """
    one_of("symmetrize", symmetrize, (None, "max", "mean", "sum"))
    one_of("decimal", decimal, (None, ".", ","))
    if suffix(path) == ".npz":
        return _from_matrix(path, _read_npz(path), 0, symmetrize)
    with opened(path) as file:
        content = file.read()
    if suffix(path) == ".mtx" or _BANNER in content[:100].lower():
        return _from_matrix(path, _read_matrix_market(path, content), 1, symmetrize)
    table = TextTable(path, content, encoding)
    del content
    return _from_edges(path, read_edges(table, header, columns, decimal), symmetrize)


def _from_edges(path: PathLike, edges: Edges, symmetrize: str | None) -> LabelledGraph:
    (ids, ends, weights), n = edges, len(edges.ids)
    keys = np.minimum(*ends.T).astype(np.int64) * n + np.maximum(*ends.T)
    if (weights == weights[0]).all():  # sorting without the weights is several times faster
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    keys, combined = keys[starts], weights
    if len(starts) < len(weights) and symmetrize in ("sum", "mean"):
        combined = np.add.reduceat(weights, starts)
        combined /= np.diff(starts, append=len(weights)) if symmetrize == "mean" else 1
    elif len(starts) < len(weights):
        combined, least = np.maximum.reduceat(weights, starts), np.minimum.reduceat(weights, starts)
        if not symmetrize and (differ := combined - least > 1e-12 * combined).any():
            k = int(differ.argmax())
            raise ValueError(
                f"{path}: the edge between {ids[keys[k] // n]!r} and {ids[keys[k] % n]!r} has the "
                f"weights {least[k]:.15g} and {combined[k]:.15g}; {_SETTLE}"
            )
    indptr = np.searchsorted(keys, np.arange(n + 1) * n).astype(
        np.int32 if len(keys) < 2**30 else np.int64
    )
    upper = sp.csr_array((combined, (keys % n).astype(np.int32), indptr), shape=(n, n))
    return LabelledGraph(upper.maximum(upper.T), ids)


def _from_matrix(path: PathLike, matrix: Any, first: int, symmetrize: str | None) -> LabelledGraph:
    try:
        diagonal, off = read_symmetric(HOST, matrix, symmetrize)
    except (ValueError, TypeError) as error:
        # Only the first sentence, with the file's own numbering: the rest speaks of Python calls.
        problem = re.sub(
            r"\((\d+), (\d+)\)(?= )",
            lambda m: f"({int(m[1]) + first}, {int(m[2]) + first})",
            str(error),
        )
        advice = f"; {_SETTLE}" if "symmetric:" in problem else ""
        raise ValueError(f"{path}: {problem.split('. ')[0]}{advice}") from None
    ids = np.array([*map(str, range(first, first + len(diagonal)))], object)
    return LabelledGraph(as_scipy(off) + sp.diags_array(diagonal), ids)


def _require_size(path: PathLike, shape: tuple[int, ...]) -> None:
    if max(shape) > MAX_NODES:
        raise ValueError(
            f"{path} claims {max(shape):,} nodes, and the limit for files is {MAX_NODES:,}"
        )


def _read_matrix_market(path: PathLike, content: bytes) -> Any:
    # The final line break keeps SciPy's reader from running past the end of the text.
    content = (
        content.removeprefix(b"\xef\xbb\xbf")
        .lstrip()
        .replace(b"\0", b"?")
        .replace(b"\r\n", b"\n")
        .replace(b"\r", b"\n")
        + b"\n"
    )
    try:
        rows, columns, entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
        if max(rows, columns) <= MAX_NODES:
            if entries > len(content):
                raise ValueError(f"it claims {entries:,} entries in {len(content):,} bytes")
            if rows != columns:
                raise ValueError(f"an adjacency must be square, not {rows} × {columns}")
            _require_plain_values(content, field)
            matrix = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
            if symmetry != "general" and sp.issparse(matrix) and matrix.tocsr().nnz < matrix.nnz:
                raise ValueError("it is marked symmetric, but lists some entry twice")
            return matrix
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} cannot be read as a Matrix Market graph: {error}") from None
    return _require_size(path, (rows, columns))


def _require_plain_values(content: bytes, field: str) -> None:
    """SciPy reads as much of a number as it understands, so 0,5 or 1.5D+02 would be cut short."""
    allowed = b"0123456789+- \t\n" + (b"" if field == "integer" else b".eE")
    start = len(re.findall(rb"\A(?:[ \t]*(?:%.*)?\n)*", content)[0])
    if odd := content[start:].translate(None, allowed):
        line = content.count(b"\n", 0, content.index(odd[:1], start)) + 1
        raise ValueError(
            f"line {line} has {odd[:1].decode('latin1')!r}, which no {field} entry can have"
        )


def _read_npz(path: PathLike) -> Any:
    with open(path, "rb") as file:
        try:
            matrix = sp.load_npz(file)
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            raise ValueError(
                f"{path} is damaged, or was not written by scipy.sparse.save_npz"
            ) from None
    _require_size(path, matrix.shape)
    return matrix
