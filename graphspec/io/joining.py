"""Matching the rows of a table to a graph's nodes."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._files import PathLike
from .formulas import unprotect
from .headers import is_header, is_header_word
from .numbers import pandas
from .source import FileError, refuse
from .table import TextTable

_ROW_NUMBERS = "", "Unnamed: 0"  # how pandas and R head them
_OTHER_COLUMN = "if the ids are in another column, name it with id_column= (--id-column)"


class Rows(NamedTuple):
    """A table's rows that belong to nodes, without its column of ids."""

    names: list[str]  # from the header, or else each column's number in the file
    cells: Array
    lines: Array
    nodes: Array
    headed: bool

    def place(self, column: str | int) -> int:
        """The index in `names` of a column that the user named."""
        if str(column) not in self.names:
            shown = ", ".join(self.names[:12]) + ", …" * (len(self.names) > 12)
            raise FileError(f"it has no column {str(column)!r}; beside the ids, it has {shown}")
        if self.names.count(str(column)) > 1:
            raise FileError(f"it has several columns {str(column)!r}; rename all but one")
        return self.names.index(str(column))


def join(
    path: PathLike,
    table: TextTable,
    ids: Sequence[Any],
    id_column: str | int | None,
    drop_extra: bool,
    complete: bool,
) -> Rows:
    """With `complete`, every node needs a row."""
    if table.width < 2:
        raise FileError("each row needs a node id and then at least one value", table.lines[0])
    index, (cells, lines) = pandas().Index([*map(str, ids)], dtype=object), table.cells()
    place = _id_column(cells, index, id_column)
    given = np.array([*map(unprotect, cells[:, place])], object)
    nodes, names = index.get_indexer(given), [str(k) for k in range(table.width)]
    for form in ("NFC", "NFD"):  # systems spell accents in two ways that look the same
        respelled = [unicodedata.normalize(form, name) for name in given[nodes < 0]]
        nodes[nodes < 0] = index.get_indexer(respelled)
    known = nodes[0] >= 0 and not (is_header_word(given[0]) and nodes[0] in nodes[1:])
    named = isinstance(id_column, str) and id_column == given[0]
    if (header := named or is_header(table.top, [place], lambda _: known)) is None:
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
    hint = f"; {_OTHER_COLUMN}" * (table.width > 2 and id_column is None)
    if (extra := nodes < 0).all() or (extra.any() and not drop_extra):
        problem = f"{_first_of(given[extra])} is not in the graph, whose ids look like {index[0]!r}"
        advice = absent or "to leave such rows out, pass drop_extra=True (--drop-extra)"
        refuse(extra, lines, problem + f"; {advice}" * (not extra.all()) + hint)
    if (twice := pandas().Index(nodes).duplicated() & ~extra).any():
        refuse(twice, lines, f"node {given[twice.argmax()]!r} has a second row{hint}")
    if absent:
        raise FileError(absent)
    kept = [k for k in range(table.width) if k != place and (k or names[0] not in _ROW_NUMBERS)]
    cells, headed = cells[~extra][:, kept], header is not False
    return Rows([names[k] for k in kept], cells, lines[~extra], nodes[~extra], headed)


def _id_column(cells: Array, index: Any, chosen: str | int | None) -> int:
    """The first, unless the user or the header names another, or the first holds row numbers."""
    if (known := [*map(unprotect, cells[0]), *range(cells.shape[1])]).count(chosen):
        return known.index(chosen) % int(cells.shape[1])
    # One option serves all of a command's tables, and one with two columns is clear without it.
    if chosen is not None and cells.shape[1] > 2:
        raise FileError(
            f"it has no column {chosen!r} for the ids; it starts {cells[0, :12].tolist()}"
        )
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
