"""Reading signals, features and labels, joined on the node id."""

import io
import re
import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._errors import one_of
from .._files import PathLike
from .formulas import unprotect
from .headers import is_header, is_header_word
from .numbers import is_number, pandas, read_numbers
from .source import FileError, as_utf8, blaming, reading, refuse, suffix
from .table import TextTable

UNKNOWN_LABELS = "", -1, "?", "NA", "nan", "NaN", "<NA>", "#N/A", "N/A", "n/a", "NULL"
_ROW_NUMBERS = "", "Unnamed: 0"  # how pandas and R head them
# Codes such as 01 and 1,000 are not taken for numbers.
_QUANTITY = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d*|,\d\d?)?([eE][-+]?\d{1,3})?")


class Table(NamedTuple):
    """Numbers for each node.

    Attributes
    ----------
    values : ndarray, shape (n, columns)
        In the order of the graph's ids.
    columns : list of str
        From the header, or "1", "2", … without one.

    Examples
    --------
    >>> x, names = Table(np.array([[1.5], [1.9]]), ["height"])
    """

    values: Floats
    columns: list[str]


def read_table(
    path: PathLike,
    ids: Sequence[Any],
    *,
    drop_extra: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read signals or features: a table with the node id first, or a .npy in the order of `ids`.

    A last column with no number in it, such as a class name, is left out with a warning.

    Parameters
    ----------
    path : path
    ids : array of str, shape (n,)
        From `read_graph`. Each needs a row; the rows may come in any order.
    drop_extra : bool
        Leave out rows whose id is not in the graph. By default they are an error.
    decimal, encoding : optional
        As in `read_graph`.

    Returns
    -------
    Table

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "heights.csv")).write_text("ann,1.5")
    ...     read_table(path, ["ann"])
    Table(values=array([[1.5]]), columns=['1'])
    """
    one_of("decimal", decimal, (None, ".", ","))
    with reading(path) as content:
        if suffix(path) == ".npy":
            values = _read_npy(content, len(ids), "biuf").reshape(len(ids), -1)
            if not (finite := np.isfinite(values).all(axis=1)).all():
                raise FileError(f"the row of node {ids[finite.argmin()]!r} is not finite")
            return Table(values, [str(k + 1) for k in range(values.shape[1])])
        table = TextTable(as_utf8(content, encoding))
        names, cells, lines, nodes = _join(path, table, ids, drop_extra, complete=True)
        if len(names) > 1 and all(cell and not is_number(cell) for cell in cells[:, -1]):
            message = f"the last column holds text such as {cells[0, -1]!r}, and is left out"
            warnings.warn(f"{path}: {message}", stacklevel=2)
            names, cells = names[:-1], cells[:, :-1]
        shown = [f"column {name!r}" for name in names]
        values = read_numbers(cells, lines, shown, table.separator, decimal)
    return Table(values[np.argsort(nodes)], names)


def read_labels(
    path: PathLike, ids: Sequence[Any], *, drop_extra: bool = False, encoding: str = "utf-8"
) -> Array:
    """Read labels: a table with the node id first and the label last, or a .npy.

    Parameters
    ----------
    path, ids, drop_extra, encoding
        As in `read_table`.

    Returns
    -------
    ndarray, shape (n,)
        Strings, with None for a node that has no row or a label such as "", "?", "-1" or "NA".
        Equal numbers, such as 3 and 3.0, get the shortest spelling. A .npy is returned as it is.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "labels.csv")).write_text("bob,red")
    ...     read_labels(path, ["ann", "bob"]).tolist()
    [None, 'red']
    """
    with reading(path) as content:
        if suffix(path) == ".npy":
            return _read_npy(content, len(ids), "biufU")
        table = TextTable(as_utf8(content, encoding))
        names, cells, lines, nodes = _join(path, table, ids, drop_extra, complete=False)
        named = [k for k, name in enumerate(names) if name.lower() in ("label", "class")]
        if not named and len(names) > 1:
            wordy = [not all(map(is_number, {*column})) for column in cells.T]
            if any(wordy[:-1]) or not wordy[-1]:
                raise FileError("there are several columns; name the labels' one 'label'", lines[0])
    column = cells[:, named[0] if named else -1]
    if count := (column == "NA").sum():
        message = f"{count:,} labels 'NA' are taken as unknown; if that is a class, rename it"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    spelling: dict[Any, str | None] = dict.fromkeys(UNKNOWN_LABELS)
    classes = {}
    for cell in sorted(sorted({*column}), key=len):
        value = Decimal(cell.replace(",", ".")) if _QUANTITY.fullmatch(cell) else cell
        classes[cell] = spelling.setdefault(value, unprotect(cell))
    labels = np.full(len(ids), None)
    labels[nodes] = [classes[cell] for cell in column]
    return labels


def _join(
    path: PathLike, table: TextTable, ids: Sequence[Any], drop_extra: bool, complete: bool
) -> tuple[list[str], Array, Array, Array]:
    """The columns' names, their cells as text, and each row's line and node."""
    if table.width < 2:
        raise FileError("each row needs a node id and then at least one value", table.lines[0])
    index, (cells, lines) = pandas().Index([*map(str, ids)], dtype=object), table.cells()
    place = _id_column(cells, index)
    given = np.array([*map(unprotect, cells[:, place])], object)
    nodes, names = index.get_indexer(given), [str(k) for k in range(table.width)]
    for form in ("NFC", "NFD"):  # systems spell accents in two ways that look the same
        respelled = [unicodedata.normalize(form, name) for name in given[nodes < 0]]
        nodes[nodes < 0] = index.get_indexer(respelled)
    known = nodes[0] >= 0 and not (is_header_word(given[0]) and nodes[0] in nodes[1:])
    if (header := is_header(table.top, [place], lambda _: known)) is None:
        warnings.warn(f"{path}: line {lines[0]} is taken as the header", stacklevel=3)
    if header is not False:
        names = [*map(unprotect, cells[0])]
        given, nodes, cells, lines = given[1:], nodes[1:], cells[1:], lines[1:]
        refuse((cells[:, -1] != "") & (not names[-1]), lines, "it has more cells than the header")
    table.require_no_id_in_comments(index)
    if not len(nodes):
        raise FileError("there is a header, but no row under it", table.lines[0])
    missing = index[~np.isin(np.arange(len(index)), nodes) & complete]
    absent = f"there is no row for node {_first_of(missing)}" if len(missing) else ""
    if (extra := nodes < 0).all() or (extra.any() and not drop_extra):
        problem = f"{_first_of(given[extra])} is not in the graph, whose ids look like {index[0]!r}"
        advice = absent or "to leave such rows out, pass drop_extra=True (--drop-extra)"
        refuse(extra, lines, problem if extra.all() else f"{problem}; {advice}")
    if (twice := pandas().Index(nodes).duplicated() & ~extra).any():
        refuse(twice, lines, f"node {given[twice.argmax()]!r} has a second row")
    if absent:
        raise FileError(absent)
    kept = [k for k in range(table.width) if k != place and (k or names[0] not in _ROW_NUMBERS)]
    return [names[k] for k in kept], cells[~extra][:, kept], lines[~extra], nodes[~extra]


def _id_column(cells: Array, index: Any) -> int:
    """The first, unless the header names another or shows the first to be row numbers."""
    named = [k for k, cell in enumerate(cells[0]) if re.fullmatch("(?i)id|node|node[ _]id", cell)]
    if len(named) == 1 and cells[0, 0] not in index:
        return named[0]
    first, second = cells[1:, :2].T.tolist()
    if cells[0, 0] not in _ROW_NUMBERS or cells.shape[1] < 3:
        return 0
    counted = any(first == [*map(str, range(k, k + len(first)))] for k in (0, 1))
    if not counted or len({*second} & {*index}) < len(second):
        return 0
    if first != second and {*first} <= {*index}:
        raise FileError("either of the first two columns could hold the node ids; name one 'node'")
    return 1


def _first_of(names: Any) -> str:
    return repr(names[0]) + f" (and {len(names) - 1:,} more)" * (len(names) > 1)


def _read_npy(content: bytes, n: int, kinds: str) -> Array:
    with blaming("it is not a .npy file of plain values"):
        array = np.lib.format.read_array(io.BytesIO(content))
    if array.dtype.kind not in kinds or array.ndim not in (1, 2) or len(array) != n:
        found = f"{array.dtype} with shape {array.shape}"
        raise FileError(f"it must have one row for each of the {n:,} nodes, but it is {found}")
    return array
