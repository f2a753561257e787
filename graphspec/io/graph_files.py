"""Reading a graph."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import scipy.sparse as sp

from .._backend import Array
from .._errors import one_of
from .._files import PathLike
from . import numbered
from .attributed import read_attributed
from .edge_lists import read_edge_list, read_konect
from .formats import FORMATS, decide
from .listing import Listing, assemble
from .matrices import read_npz, read_square_table
from .source import FileError, as_utf8, reading, suffix
from .table import SEPARATORS, TextTable
from .weights import MEANINGS, check_weights, inverted

_NUMBERED_READERS = {
    "mtx": numbered.read_mtx,
    "metis": numbered.read_metis,
    "dimacs": numbered.read_dimacs,
}


class LabelledGraph(NamedTuple):
    """A graph with the names of its nodes. Pass it whole wherever a graph is taken, to keep them.

    Attributes
    ----------
    adjacency : csr_array, shape (n, n)
        Symmetric, unless directions were kept.
    ids : ndarray of str, shape (n,)
        The name of the node in each row.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> import graphspec as gs
    >>> A, ids = gs.io.LabelledGraph(sp.csr_array([[0, 1], [1, 0]]), ["ann", "bob"])
    """

    adjacency: sp.csr_array
    ids: Array


class NumberedGraph(LabelledGraph):
    """One whose file names no nodes, so that its ids only count the rows."""

    __slots__ = ()


def read_graph(
    path: PathLike,
    *,
    format: str | None = None,
    directed: bool = False,
    symmetrize: str | None = None,
    weights: str | None = None,
    signed: bool = False,
    header: bool | None = None,
    columns: Sequence[str | int] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> LabelledGraph:
    """Read a graph from a file, compressed or not.

    Parameters
    ----------
    path : path
        The file to read.
    format : str, optional
        "edgelist", "table", "mtx", "npz", "metis", "dimacs", "konect", "graphml", "gml", "gexf" or
        "pajek". By default the file's content and name decide.
    directed : bool
        Keep directions: entry (i, j) is the weight from i to j. An undirected edge has both.
    symmetrize : {"max", "mean", "sum"}, optional
        How to combine all the listings of one edge, or a matrix's two directions. Without it,
        differing weights are an error. With `directed`, only repeats of one direction combine.
    weights : {"strength", "distance"}, optional
        What the weights mean. Distances are inverted, after any repeats are combined. By default
        weights are strengths. It is then an error if they have a name such as ``distance_km``, or
        are the lengths of a DIMACS ``p sp`` file.
    signed : bool
        Allow negative weights, for `laplacian` with ``signed=True``.
    header : bool, optional
        Whether an edge list has a header, for when the file leaves that open.
    columns : list of str or int, optional
        The two ends and then any weight, as header names, attribute names or numbers from 0.
    decimal : {".", ","}, optional
        The decimal sign, for when the file leaves that open.
    encoding : str
        The file's text encoding, such as "cp1252" or "utf-16".

    Returns
    -------
    LabelledGraph
        The adjacency matrix and the nodes' names.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "roads.csv")).write_text("1,2,0.5")
    ...     gs.io.read_graph(path, directed=True).adjacency.toarray().tolist()
    [[0.0, 0.5], [0.0, 0.0]]
    """
    options = format, directed, symmetrize, weights, signed, header, columns, decimal, encoding
    return read_and_explain(path, *options)[0]


def read_and_explain(
    path: PathLike,
    format: Any,
    directed: bool,
    symmetrize: Any,
    weights: Any,
    signed: bool,
    header: Any,
    columns: Any,
    decimal: Any,
    encoding: str,
) -> tuple[LabelledGraph, dict[str, str]]:
    """The graph, and in words what was decided about its file."""
    one_of("format", format, (None, *FORMATS))
    one_of("symmetrize", symmetrize, (None, "max", "mean", "sum"))
    one_of("weights", weights, (None, *MEANINGS))
    one_of("decimal", decimal, (None, ".", ","))
    guessed = format is None
    with reading(path) as content:
        if suffix(path) == ".npy":
            raise FileError("a graph is not read from .npy; save it with scipy.sparse.save_npz")
        format, table = decide(suffix(path), content, encoding, format, columns is not None)
        name = FORMATS[format].name
        try:
            if table and format == "edgelist":
                listing = read_edge_list(table, header, columns, decimal)
            elif table and format == "konect":
                listing = read_konect(table, columns, decimal)
            elif format in ("graphml", "gexf"):  # XML states its own encoding
                listing = read_attributed(format, content, columns)
            elif format in ("gml", "pajek"):
                listing = read_attributed(format, as_utf8(content, encoding), columns)
            elif columns is not None:
                raise FileError("it has no columns to choose; leave out columns= (--columns)")
            else:
                listing = _read_matrix(format, table, content, decimal, encoding)
        except FileError as error:
            if format != "edgelist":
                error.problem += f" (read as {name})"
            if guessed and format in ("table", "metis", "dimacs", "konect"):
                way = "columns= (--columns)" if format == "table" else "format= (--format edgelist)"
                error.problem += f". If it is a plain edge list, read it with {way}"
            raise
        check_weights(listing, weights, signed)
        adjacency, directions = assemble(listing, symmetrize, directed)
        if weights == "distance":
            adjacency = inverted(adjacency)
            listing = listing._replace(columns=f"{listing.columns}; distances, inverted")
    if table:
        name += f", separated by {SEPARATORS[table.separator]}"
    facts = {"format": name, "columns": listing.columns, "directions": directions}
    is_numbered = format in (*_NUMBERED_READERS, "npz", "table") and _counts(listing.ids)
    return (NumberedGraph if is_numbered else LabelledGraph)(adjacency, listing.ids), facts


def _counts(ids: Array) -> bool:
    first = 0 if ids[0] == "0" else 1
    return all(map(str.__eq__, ids, map(str, itertools.count(first))))


def _read_matrix(
    format: str, table: TextTable | None, content: bytes, decimal: Any, encoding: str
) -> Listing:
    """The formats that have no columns to choose."""
    if table:
        return read_square_table(table, decimal)
    if format == "npz":
        return read_npz(content)
    # Only comments can hold letters that need an encoding.
    return _NUMBERED_READERS[format](as_utf8(content, encoding, "replace"))
