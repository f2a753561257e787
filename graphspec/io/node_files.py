"""Reading signals, features and labels, joined on the node id."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._errors import one_of
from .._files import PathLike
from .formulas import unprotect
from .numbers import read_numbers
from .text import TextTable, is_header_word, is_number, opened, pandas, suffix

UNKNOWN_LABELS = "", "-1", "-1.0", "?", "nan", "NaN", "<NA>", "#N/A", "N/A", "n/a", "NULL"


class Table(NamedTuple):
    """Numbers for each node.

    Attributes
    ----------
    values : ndarray, shape (n, columns)
        In the order of the graph's ids.
    columns : list of str
        From the header, or "1", "2", … without one.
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
    """
    one_of("decimal", decimal, (None, ".", ","))
    if suffix(path) == ".npy":
        values = _read_npy(path, len(ids), "biuf")
        values = values.reshape(len(ids), -1)
        if not (finite := np.isfinite(values).all(axis=1)).all():
            raise ValueError(f"{path}: the row of node {ids[finite.argmin()]!r} is not finite")
        return Table(values, [str(k + 1) for k in range(values.shape[1])])

    table, names, cells, nodes = _join(path, ids, drop_extra, encoding, numeric=True)
    if len(nodes) < len(ids):
        missing = np.setdiff1d(np.arange(len(ids)), nodes)
        raise ValueError(
            f"{path} has no row for node {ids[missing[0]]!r}{_and_others(len(missing))}"
        )
    last = cells.iloc[:, -1]
    if len(names) > 1 and (last != "").all() and not any(map(is_number, last.unique())):
        warnings.warn(
            f"{path}: the last column holds text such as {last.iloc[0]!r}, and is left out",
            stacklevel=2,
        )
        names, cells = names[:-1], cells.iloc[:, :-1]
    codes, texts = pandas().factorize(cells.to_numpy(object).ravel())
    values = read_numbers(
        table,
        codes.reshape(cells.shape),
        texts,
        cells.index,
        [f"column {name!r}" for name in names],
        decimal,
    )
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
        A .npy is returned as it is.
    """
    if suffix(path) == ".npy":
        return _read_npy(path, len(ids), "biufU")
    table, names, cells, nodes = _join(path, ids, drop_extra, encoding, numeric=False)
    named = [k for k, name in enumerate(names) if name.lower() in ("label", "class")]
    column = cells.iloc[:, named[0] if named else -1]
    if not named and len(names) > 1:
        wordy = [not all(map(is_number, cells[k].unique())) for k in cells.columns]
        if any(wordy[:-1]) or not wordy[-1]:
            raise table.error(
                table.first_line, "there are several columns; name the labels' one 'label'"
            )
    if (count := (column == "NA").sum()) > 0:
        warnings.warn(
            f"{path}: {count:,} labels 'NA' are taken as unknown; if that is a class, rename it",
            stacklevel=2,
        )
        column = column.where(column != "NA", "")
    labels = np.full(len(ids), None)
    labels[nodes] = [None if cell in UNKNOWN_LABELS else unprotect(cell) for cell in column]
    return labels


def _join(
    path: PathLike, ids: Sequence[Any], drop_extra: bool, encoding: str, numeric: bool
) -> tuple[TextTable, list[str], Any, Array]:
    """The table, its columns' names, their cells, and each row's node."""
    with opened(path) as file:
        table = TextTable(path, file.read(), encoding)
    index, cells = pandas().Index([*map(str, ids)], dtype=object), table.cells(0)
    if cells.shape[1] < 2:
        raise table.error(table.first_line, "each row needs a node id and then at least one value")
    first = cells.iloc[0].tolist()
    # The ids are in the first column, unless the header names another or is blank there.
    by_name = [
        k
        for k, cell in enumerate(first)
        if cell.lower().replace("_", " ") in ("id", "node", "node id")
    ]
    place = by_name[0] if len(by_name) == 1 and first[0] not in index else 0
    numbered = first[0] in ("", "Unnamed: 0") and len(first) > 2 and _counts_rows(cells[0].iloc[1:])
    if (
        numbered
        and not place
        and cells[1].iloc[1:].is_unique
        and cells[1].iloc[1:].isin(index).all()
    ):
        if not cells[0].iloc[1:].isin(index).all() or cells[0].iloc[1:].equals(cells[1].iloc[1:]):
            place = 1
        else:
            raise table.error(
                table.first_line,
                "either of the first two columns could hold the node ids; name one 'node'",
            )
    given = np.array([*map(unprotect, cells[place])], object)
    nodes, cells = index.get_indexer(given), cells.drop(columns=place)
    names = [unprotect(cell) for cell in cells.iloc[0]]

    repeated = nodes[0] >= 0 and (nodes[1:] == nodes[0]).any()
    if nodes[0] < 0 or (repeated and is_header_word(given[0])):
        below = cells.iloc[1:]
        # A lone word above numbers for every node heads columns such as years.
        years = (
            all(name.isdecimal() and len(name) == 4 for name in names) and (nodes[1:] >= 0).all()
        )
        like_data = (
            all(map(is_number, names)) and not years
            if numeric
            else (below == cells.iloc[0]).any().all()
        )
        is_header = (
            is_header_word(given[0]) or not given[0] or not (like_data or is_number(given[0]))
        )
        if is_header and not (
            numeric or is_header_word(given[0]) or is_header_word(names[-1]) or is_number(given[-1])
        ):
            warnings.warn(f"{path}: line {table.first_line} is taken as the header", stacklevel=3)
    else:
        is_header = False
    if is_header:
        if names[-1] == "" and (cells.iloc[1:, -1] != "").any():
            raise table.error(
                cells.index[1:][(cells.iloc[1:, -1] != "").argmax()],
                "it has more cells than the header",
            )
        given, nodes, cells = given[1:], nodes[1:], cells.iloc[1:]
        if place and names[0] in ("", "Unnamed: 0"):  # the row numbers that pandas and R write
            names, cells = names[1:], cells.iloc[:, 1:]
    else:
        names = [str(k + 1) for k in range(len(names))]

    table.require_no_id_in_comments(index)
    if (extra := nodes < 0).any() and (not drop_extra or extra.all()):
        raise table.error(
            cells.index[extra.argmax()],
            f"{given[extra.argmax()]!r}{_and_others(extra.sum())} is not in the graph, whose ids "
            f"look like {index[0]!r}. To leave such rows out, pass drop_extra=True (--drop-extra)",
        )
    nodes, cells = nodes[~extra], cells[~extra]
    if (twice := pandas().Index(nodes).duplicated()).any():
        raise table.error(
            cells.index[twice.argmax()], f"node {index[nodes[twice.argmax()]]!r} has a second row"
        )
    return table, names, cells, nodes


def _counts_rows(column: Any) -> bool:
    return any(column.tolist() == [*map(str, range(k, k + len(column)))] for k in (0, 1))


def _and_others(count: int) -> str:
    return f" (and {count - 1:,} more)" if count > 1 else ""


def _read_npy(path: PathLike, n: int, kinds: str) -> Array:
    with opened(path) as file:
        try:
            array = np.lib.format.read_array(file)
        except ValueError as error:
            raise ValueError(f"{path} is not a .npy file of plain values ({error})") from None
    if array.dtype.kind not in kinds or array.ndim not in (1, 2) or len(array) != n:
        raise ValueError(
            f"{path} must have one row for each of the {n:,} nodes, but it is {array.dtype} with "
            f"shape {array.shape}"
        )
    return array
