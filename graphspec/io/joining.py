"""Matching the rows of a table to a graph's nodes."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._errors import warn
from .._files import PathLike
from .columns import find_verbatim, is_blank, pandas, strings
from .formulas import unprotect, unprotect_all
from .headers import is_header, is_header_word
from .source import FileError, refuse
from .table import TextTable

_ROW_NUMBERS = "", "Unnamed: 0"  # how pandas and R head them
_OTHER_COLUMN = "if the ids are in another column, name it with id_column= (--id-column)"
# Systems spell accents in two ways that look the same.
_SPELLINGS = str, partial(unicodedata.normalize, "NFC"), partial(unicodedata.normalize, "NFD")


class Rows(NamedTuple):
    """A table's rows that belong to nodes, without its column of ids."""

    names: list[str]  # from the header, or else each column's number in the file
    columns: list[Array]
    lines: Array
    nodes: Array
    headed: bool
    decimal: str | None  # the sign, if it is settled

    def place(self, column: str | int) -> int:
        """The index in `names` of a column that the user named."""
        places = columns_named(str(column), self.names)
        if not places:
            shown = ", ".join(self.names[:12])
            if len(self.names) > 12:
                shown += ", …"
            raise FileError(f"it has no column {str(column)!r}; beside the ids, it has {shown}")
        if len(places) > 1:
            raise FileError(f"it has several columns {str(column)!r}; rename all but one")
        return places[0]


def columns_named(wanted: str, names: list[str]) -> list[int]:
    """The places of those that are spelled so, or else of those in another letter case."""
    exact = [k for k, name in enumerate(names) if name == wanted]
    return exact or [k for k, name in enumerate(names) if name.casefold() == wanted.casefold()]


def join(
    path: PathLike,
    table: TextTable,
    ids: Sequence[Any],
    id_column: str | int | None,
    drop_extra: bool,
    complete: bool,
    decimal: str | None = None,
    as_text: bool = False,
) -> Rows:
    """With `complete`, every node needs a row. With `as_text`, no column comes as floats."""
    if table.width < 2:
        raise FileError("each row needs a node id and then at least one value", table.lines[0])
    known_ids = [str(name) for name in ids]
    place = _id_column(table, known_ids, id_column)
    header = _has_header(table, known_ids, place, id_column)
    if header is None:
        warn(f"{path}: line {table.lines[0]} is taken as the header")
        header = True
    names = [*map(unprotect, table.top[0])] if header else [*map(str, range(table.width))]
    first = 1 if names[0] in _ROW_NUMBERS else 0
    kept = [k for k in range(first, table.width) if k != place]

    table.require_no_id_in_comments(known_ids)
    columns, lines, decimal = table.body(header, [] if as_text else kept, decimal)
    if not names[-1]:
        refuse(~is_blank(columns[-1]), lines, "it has more cells than the header")
    nodes = _find_nodes(known_ids, columns[place])
    hint = f"; {_OTHER_COLUMN}" if table.width > 2 and id_column is None else ""
    _require_match(known_ids, columns[place], nodes, lines, drop_extra, complete, hint)
    rows = slice(None) if nodes.min() >= 0 else nodes >= 0  # a slice copies nothing
    columns = [columns[k][rows] for k in kept]
    return Rows([names[k] for k in kept], columns, lines[rows], nodes[rows], header, decimal)


def _find_nodes(ids: list[str], cells: Array) -> Array:
    """The node of each cell, or −1."""
    nodes = find_verbatim(cells, ids)
    if nodes.min() >= 0:
        return nodes
    index = pandas().Index(ids, dtype=object)
    for spell in _SPELLINGS:
        respelled = [*map(spell, _given_ids(cells[nodes < 0]))]
        nodes[nodes < 0] = index.get_indexer(respelled)
    return nodes


def _given_ids(cells: Array) -> Array:
    return unprotect_all(strings(cells))


def _has_header(
    table: TextTable, ids: list[str], place: int, id_column: str | int | None
) -> bool | None:
    first_id = unprotect(table.top[0][place])
    if isinstance(id_column, str) and columns_named(id_column, [first_id]):
        return True
    is_node = any(name in ids for name in {spell(first_id) for spell in _SPELLINGS})
    if is_node and is_header_word(first_id):
        # A node may be called "id" or "name", but then it has a row of its own further down.
        nodes = _find_nodes(ids, table.body(0).columns[place])
        is_node = nodes[0] not in nodes[1:]
    return is_header(table.top, [place], lambda _: is_node)


def _require_match(
    ids: list[str],
    cells: Array,
    nodes: Array,
    lines: Array,
    drop_extra: bool,
    complete: bool,
    hint: str,
) -> None:
    """Refuse a row with no node, a node with two rows, or a node with none, in that order."""
    extra = nodes < 0
    counts = np.bincount(nodes[~extra], minlength=len(ids))  # of each node's rows
    absent = ""
    if complete and not counts.all():
        missing = [ids[node] for node in np.flatnonzero(counts == 0)]
        absent = f"there is no row for node {_first_of(missing)}"
    if extra.all() or (extra.any() and not drop_extra):
        given = _first_of(_given_ids(cells[extra]))
        problem = f"{given} is not in the graph, whose ids look like {ids[0]!r}"
        if not extra.all():
            advice = absent or "to leave such rows out, pass drop_extra=True (--drop-extra)"
            problem += f"; {advice}"
        refuse(extra, lines, problem + hint)
    if counts.max() > 1:
        twice = pandas().Index(nodes).duplicated() & ~extra
        refuse(twice, lines, f"node {_given_ids(cells[twice])[0]!r} has a second row{hint}")
    if absent:
        raise FileError(absent)


def _id_column(table: TextTable, ids: list[str], chosen: str | int | None) -> int:
    """The first, unless the user or the header names another, or the first holds row numbers."""
    first = table.top[0]
    header = [*map(unprotect, first)]
    if isinstance(chosen, str) and (places := columns_named(chosen, header)):
        return places[0]
    if chosen is not None and chosen in range(table.width):
        return int(chosen)
    # One option serves all of a command's tables, and one with two columns is clear without it.
    if chosen is not None and table.width > 2:
        raise FileError(f"it has no column {chosen!r} for the ids; it starts {first[:12]}")
    named = [k for k, cell in enumerate(first) if re.fullmatch("(?i)id|node|node[ _]id", cell)]
    if len(named) == 1 and (named[0] == 0 or first[0] not in ids):
        return named[0]
    return 1 if _starts_with_row_numbers(table, ids) else 0


def _starts_with_row_numbers(table: TextTable, ids: list[str]) -> bool:
    """Whether the first column only counts the rows, and the second holds ids."""
    if table.top[0][0] not in _ROW_NUMBERS or table.width < 3:
        return False
    if any(row[1] not in ids for row in table.top[1:2]):  # as a rule, one row tells
        return False
    first, second = (strings(column[1:]) for column in table.body(0).columns[:2])
    counted = any(first == [*map(str, range(start, start + len(first)))] for start in (0, 1))
    if not counted or len({*second} & {*ids}) < len(second):
        return False
    if first != second and {*first} <= {*ids}:
        raise FileError("either of the first two columns could hold the node ids; name one 'node'")
    return True


def _first_of(names: Any) -> str:
    if len(names) == 1:
        return repr(names[0])
    return f"{names[0]!r} (and {len(names) - 1:,} more)"
