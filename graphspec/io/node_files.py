"""Reading signals, features and labels, joined on the node id."""

from __future__ import annotations

import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._errors import one_of, warn
from .._files import PathLike
from .cells import MISSING, read_columns
from .columns import factorize, is_blank, pandas, strings
from .formulas import unprotect
from .joining import Rows, join
from .numbers import are_numbers, read_numbers
from .source import FileError, as_utf8, blaming, reading, suffix
from .table import TextTable

if TYPE_CHECKING:
    from pandas import DataFrame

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
    >>> import numpy as np
    >>> import graphspec as gs
    >>> x, names = gs.io.Table(np.array([[1.5], [1.9]]), ["height"])
    """

    values: Floats
    columns: list[str]


def read_table(
    path: PathLike,
    ids: Sequence[Any],
    *,
    id_column: str | int | None = None,
    drop_extra: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read signals: a table of numbers with the node id first, or a .npy in the order of `ids`.

    A last column with no number in it, such as a class name, is left out with a warning.

    Parameters
    ----------
    path : path
        The file to read.
    ids : array of str, shape (n,)
        From `read_graph`. Each needs a row; the rows may come in any order.
    id_column : str or int, optional
        The header or the number, from 0, of the column that holds the node ids.
    drop_extra : bool
        Leave out rows whose id is not in the graph. By default they are an error.
    decimal, encoding : optional
        The decimal sign and the text encoding, as in `read_graph`.

    Returns
    -------
    Table
        The numbers and the columns' names.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "heights.csv")).write_text("ann,1.5")
    ...     gs.io.read_table(path, ["ann"])
    Table(values=array([[1.5]]), columns=['1'])
    """
    one_of("decimal", decimal, (None, ".", ","))
    with reading(path) as content:
        if suffix(path) == ".npy":
            values = _read_npy(content, len(ids), "biuf").reshape(len(ids), -1)
            finite = np.isfinite(values).all(axis=1)
            if not finite.all():
                raise FileError(f"the row of node {ids[finite.argmin()]!r} is not finite")
            return Table(values, [str(k + 1) for k in range(values.shape[1])])
        table = _text_table(path, content, encoding)
        rows = join(path, table, ids, id_column, drop_extra, complete=True, decimal=decimal)
        names, columns = rows.names, rows.columns
        if _ends_in_classes(path, columns):
            names, columns = names[:-1], columns[:-1]
        shown = [f"column {name!r}" for name in names]
        values = read_numbers(columns, rows.lines, shown, table.separator, rows.decimal)
    if (np.diff(rows.nodes) < 0).any():
        row_of_node = np.empty_like(rows.nodes)
        row_of_node[rows.nodes] = np.arange(len(ids))
        values = values.take(row_of_node, axis=0)
    return Table(values, names)


def read_frame(
    path: PathLike,
    ids: Sequence[Any],
    *,
    id_column: str | int | None = None,
    partial: bool = False,
    drop_extra: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> DataFrame:
    r"""Read features or targets: a table of numbers, categories, booleans and missing values.

    In a file without a header, a last column of text after numbers is taken for the class, as in
    the LINQS data sets, and is left out with a warning.

    Parameters
    ----------
    path, ids, id_column, drop_extra, decimal, encoding
        The file, and how its rows are matched to the nodes, as in `read_table`.
    partial : bool
        Whether nodes may lack a row. All their values are then missing.

    Returns
    -------
    pandas.DataFrame
        Indexed by `ids`. Each column holds floats, with 0 and 1 for booleans, or text.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "people.csv")
    ...     _ = path.write_text("id,age,town\nann,,York\nbob,31,Hull")
    ...     gs.io.read_frame(path, ["bob", "ann"])
          age  town
    bob  31.0  Hull
    ann   NaN  York
    """
    one_of("decimal", decimal, (None, ".", ","))
    with reading(path) as content:
        if suffix(path) == ".npy":
            values = _read_npy(content, len(ids), "biuf").reshape(len(ids), -1)
            return pandas().DataFrame(values, ids, [str(k + 1) for k in range(values.shape[1])])
        table = _text_table(path, content, encoding)
        rows = join(path, table, ids, id_column, drop_extra, complete=not partial, decimal=decimal)
        columns = read_columns(rows, table.separator)
    only_text = [k for k, column in enumerate(columns) if column.dtype == object]
    if not rows.headed and only_text == [len(columns) - 1] and _ends_in_classes(path, rows.columns):
        columns.pop()
    frame = pandas().DataFrame(dict(enumerate(columns)), rows.nodes).reindex(range(len(ids)))
    return frame.set_axis(rows.names[: len(columns)], axis=1).set_axis(ids)


def read_labels(
    path: PathLike,
    ids: Sequence[Any],
    *,
    id_column: str | int | None = None,
    label_column: str | int | None = None,
    drop_extra: bool = False,
    encoding: str = "utf-8",
) -> np.ndarray:
    """Read labels: a table with the node id first and the label last, or a .npy.

    Parameters
    ----------
    path, ids, id_column, drop_extra, encoding
        The file, and how its rows are matched to the nodes, as in `read_table`.
    label_column : str or int, optional
        The header of the column that holds the labels. Without a header, its number from 0.

    Returns
    -------
    ndarray, shape (n,)
        Strings, with None for a node that has no row or a label such as "", "?", "-1" or "NA".
        Equal numbers, such as 3 and 3.0, get the shortest spelling. A .npy is returned as it is.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "labels.csv")).write_text("bob,red")
    ...     gs.io.read_labels(path, ["ann", "bob"]).tolist()
    [None, 'red']
    """
    labels, _ = read_named_labels(path, ids, id_column, label_column, drop_extra, encoding)
    return np.asarray(labels)


def read_named_labels(
    path: PathLike,
    ids: Sequence[Any],
    id_column: str | int | None,
    label_column: str | int | None,
    drop_extra: bool,
    encoding: str,
) -> tuple[Array, str]:
    """The labels, and the name of their column."""
    with reading(path) as content:
        if suffix(path) == ".npy":
            return _read_npy(content, len(ids), "biufU"), "1"
        table = _text_table(path, content, encoding)
        rows = join(path, table, ids, id_column, drop_extra, complete=False, as_text=True)
        place = _label_column(rows) if label_column is None else rows.place(label_column)
    codes, texts = factorize(rows.columns[place])
    count = (texts == "NA")[codes].sum()
    if count:
        message = f"{count:,} labels 'NA' are taken as unknown; if that is a class, rename it"
        warn(f"{path}: {message}")
    # Each value keeps the first spelling that it meets, which is the shortest. None is unknown.
    spelling: dict[Any, str | None] = dict.fromkeys([*MISSING, -1])
    classes = {}
    for cell in sorted(sorted(texts), key=len):
        text = unicodedata.normalize("NFC", cell)  # systems store accents in two ways
        value = Decimal(cell.replace(",", ".")) if _QUANTITY.fullmatch(cell) else text
        classes[cell] = spelling.setdefault(value, unprotect(text))
    _warn_of_doubtful_classes(path, {name for name in classes.values() if name})
    labels = np.full(len(ids), None)
    labels[rows.nodes] = np.array([classes[cell] for cell in texts], object)[codes]
    return labels, rows.names[place]


def _text_table(path: PathLike, content: bytes, encoding: str) -> TextTable:
    if suffix(path) in (".json", ".npz"):
        raise FileError(
            "a table of nodes must be text such as CSV, or a .npy file. Convert it, or open it in "
            "Python, where features may also be a sparse matrix"
        )
    return TextTable(as_utf8(content, encoding))


def _warn_of_doubtful_classes(path: PathLike, classes: set[str]) -> None:
    """They are kept, since Aa and aa, or + and -, are real classes."""
    alike = defaultdict(list)
    for name in sorted(classes):
        alike[name.casefold()].append(name)
    twins = [" and ".join(map(repr, names)) for names in alike.values() if len(names) > 1]
    if twins:
        message = (
            f"the labels {', '.join(twins[:3])} differ only in letter case, and are kept apart"
        )
        warn(f"{path}: {message}; if they are one class, spell it one way")
    for dash in sorted(classes & {"-", "--", "–", "—", "."}):
        message = f"the label {dash!r} is taken for a class; if it means unknown, leave it empty"
        warn(f"{path}: {message}")


def _label_column(rows: Rows) -> int:
    named = [k for k, name in enumerate(rows.names) if name.lower() in ("label", "class")]
    if named:
        return named[0]
    if len(rows.names) > 1:  # the last column will do only if it alone holds words
        wordy = [not are_numbers(column).all() for column in rows.columns]
        if any(wordy[:-1]) or not wordy[-1]:
            advice = "name the labels' one 'label', or pass label_column= (--label-column)"
            raise FileError(f"there are several columns; {advice}", rows.lines[0])
    return -1


def _ends_in_classes(path: PathLike, columns: list[Array]) -> bool:
    if len(columns) < 2 or are_numbers(columns[-1]).any() or is_blank(columns[-1]).any():
        return False
    message = f"the last column holds text such as {strings(columns[-1][:1])[0]!r}, and is left out"
    warn(f"{path}: {message}")
    return True


def _read_npy(content: bytes, n: int, kinds: str) -> Array:
    with blaming("it is not a .npy file of plain values"):
        array = np.lib.format.read_array(io.BytesIO(content))
    if array.dtype.kind not in kinds or array.ndim not in (1, 2) or len(array) != n:
        found = f"{array.dtype} with shape {array.shape}"
        raise FileError(f"it must have one row for each of the {n:,} nodes, but it is {found}")
    return array
