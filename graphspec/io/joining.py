"""Matching the rows of a table to a graph's nodes."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._files import PathLike
from .columns import is_blank, pandas, row, strings
from .formulas import unprotect, unprotect_all
from .headers import is_header, is_header_word
from .source import FileError, refuse
from .table import TextTable

_ROW_NUMBERS = "", "Unnamed: 0"  # how pandas and R head them
_OTHER_COLUMN = "if the ids are in another column, name it with id_column= (--id-column)"


class Rows(NamedTuple):
    """A table's rows that belong to nodes, without its column of ids."""

    names: list[str]  # from the header, or else each column's number in the file
    columns: list[Array]
    lines: Array
    nodes: Array
    headed: bool

    def place(self, column: str | int) -> int:
        """The index in `names` of a column that the user named."""
        if str(column) not in self.names:
            shown = ", ".join(self.names[:12])
            if len(self.names) > 12:
                shown += ", …"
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
    index = pandas().Index([*map(str, ids)], dtype=object)
    columns, lines = table.columns()
    place = _id_column(columns, index, id_column)
    given = unprotect_all(strings(columns[place]))
    nodes = _find_nodes(index, given)

    header = _has_header(table, place, id_column, given[0], nodes)
    if header is None:
        warnings.warn(f"{path}: line {lines[0]} is taken as the header", stacklevel=3)
        header = True
    names = [str(k) for k in range(table.width)]
    if header:
        names = [*map(unprotect, row(columns, 0))]
        columns = [column[1:] for column in columns]
        given, nodes, lines = given[1:], nodes[1:], lines[1:]
        if not names[-1]:
            refuse(~is_blank(columns[-1]), lines, "it has more cells than the header")
    table.require_no_id_in_comments(index)
    if not len(nodes):
        raise FileError("there is a header, but no row under it", table.lines[0])

    hint = f"; {_OTHER_COLUMN}" if table.width > 2 and id_column is None else ""
    _require_match(index, given, nodes, lines, drop_extra, complete, hint)
    first = 1 if names[0] in _ROW_NUMBERS else 0
    kept = [k for k in range(first, table.width) if k != place]
    known = slice(None) if nodes.min() >= 0 else nodes >= 0  # a slice copies nothing
    columns = [columns[k][known] for k in kept]
    return Rows([names[k] for k in kept], columns, lines[known], nodes[known], header)


def _find_nodes(index: Any, given: Array) -> Array:
    """The node of each id, or −1."""
    nodes = index.get_indexer(given)
    for form in ("NFC", "NFD"):  # systems spell accents in two ways that look the same
        respelled = [unicodedata.normalize(form, name) for name in given[nodes < 0]]
        nodes[nodes < 0] = index.get_indexer(respelled)
    return nodes


def _has_header(
    table: TextTable, place: int, id_column: str | int | None, first_id: str, nodes: Array
) -> bool | None:
    if isinstance(id_column, str) and id_column == first_id:
        return True
    # A node may be called "id" or "name", but then it has a row of its own further down.
    is_node = nodes[0] >= 0 and not (is_header_word(first_id) and nodes[0] in nodes[1:])
    return is_header(table.top, [place], lambda _: is_node)


def _require_match(
    index: Any,
    given: Array,
    nodes: Array,
    lines: Array,
    drop_extra: bool,
    complete: bool,
    hint: str,
) -> None:
    """Refuse a row with no node, a node with two rows, or a node with none, in that order."""
    absent = ""
    if complete:
        missing = index[~np.isin(np.arange(len(index)), nodes)]
        if len(missing):
            absent = f"there is no row for node {_first_of(missing)}"
    extra = nodes < 0
    if extra.all() or (extra.any() and not drop_extra):
        problem = f"{_first_of(given[extra])} is not in the graph, whose ids look like {index[0]!r}"
        if not extra.all():
            advice = absent or "to leave such rows out, pass drop_extra=True (--drop-extra)"
            problem += f"; {advice}"
        refuse(extra, lines, problem + hint)
    twice = pandas().Index(nodes).duplicated() & ~extra
    if twice.any():
        refuse(twice, lines, f"node {given[twice.argmax()]!r} has a second row{hint}")
    if absent:
        raise FileError(absent)


def _id_column(columns: list[Array], index: Any, chosen: str | int | None) -> int:
    """The first, unless the user or the header names another, or the first holds row numbers."""
    width = len(columns)
    first = row(columns, 0)
    header = [*map(unprotect, first)]
    if chosen in header:
        return header.index(str(chosen))
    if chosen is not None and chosen in range(width):
        return int(chosen)
    # One option serves all of a command's tables, and one with two columns is clear without it.
    if chosen is not None and width > 2:
        raise FileError(f"it has no column {chosen!r} for the ids; it starts {first[:12]}")
    named = [k for k, cell in enumerate(first) if re.fullmatch("(?i)id|node|node[ _]id", cell)]
    if len(named) == 1 and first[0] not in index:
        return named[0]
    return 1 if _starts_with_row_numbers(columns, index) else 0


def _starts_with_row_numbers(columns: list[Array], index: Any) -> bool:
    """Whether the first column only counts the rows, and the second holds ids."""
    if len(columns) < 3 or row(columns[:1], 0)[0] not in _ROW_NUMBERS:
        return False
    if not all(name in index for name in strings(columns[1][1:2])):  # one row tells, as a rule
        return False
    first, second = (strings(column[1:]) for column in columns[:2])
    counted = any(first == [*map(str, range(start, start + len(first)))] for start in (0, 1))
    if not counted or len({*second} & {*index}) < len(second):
        return False
    if first != second and {*first} <= {*index}:
        raise FileError("either of the first two columns could hold the node ids; name one 'node'")
    return True


def _first_of(names: Any) -> str:
    if len(names) == 1:
        return repr(names[0])
    return f"{names[0]!r} (and {len(names) - 1:,} more)"
