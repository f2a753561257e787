"""Telling titles and the header from data, for every kind of table."""

import re
from collections.abc import Callable, Collection, Iterable
from string import digits

from .numbers import is_number

is_header_word = re.compile(
    r"(?i)(source|src|from|target|dst|dest|destination|to|start|end|origin|node|vertex|id|name"
    r"|weight|label|class)([\s_.-]?(node|nid|id|name|vertex|[12ab]))*"
).fullmatch


def count_header_words(row: list[str]) -> int:
    return sum(bool(is_header_word(cell)) for cell in row)


def is_header(
    rows: list[list[str]], places: list[int], is_node: Callable[[str], bool]
) -> bool | None:
    """Whether the first row names the columns, given which hold ids. None if that is open.

    The clues are tried from the surest to the weakest, and the first that applies decides.
    """
    first = rows[0]
    below = [row for row in rows[1:] if row != first]
    ids = [first[k] for k in places]
    other_ids = [row[k] for row in below for k in places if row[k]]
    values = {k: cell for k, cell in enumerate(first) if k not in places and cell}
    if not first[0] and len(first) > len(places):  # the corner that pandas and R leave blank
        return True
    if _all_numbers(filter(None, ids)) and _all_numbers(other_ids):
        return False
    if any(map(is_node, ids)):
        return False
    if len(ids) == 1 and _are_years(values.values()):
        return True
    in_series = _continues_series(ids, other_ids)
    if count_header_words(ids) == len(ids) and not in_series:
        return True

    columns = _filled_columns(below, len(first))
    numeric = {k for k, column in enumerate(columns) if column and _all_numbers(column)}
    if not _all_numbers(values[k] for k in numeric & {*values}):  # a word above numbers
        return True
    like_data = [_could_be_in(cell, columns[k]) for k, cell in values.items()]
    if len(ids) == 1 and all(like_data):
        return False
    if len(ids) > 1 and any(like_data):
        is_unnamed_series = [*values.values()] == ["0"] and ids[0] != ids[1]  # as pandas heads one
        return False if _are_names_like(ids, other_ids) and not is_unnamed_series else None
    is_named = count_header_words(first) >= len(ids) and not in_series
    ids_are_numbers_below = bool(numeric & {*places})
    if (is_named or ids_are_numbers_below) and not any(map(is_number, ids)):
        return True
    return None if below else False


def _all_numbers(cells: Iterable[str]) -> bool:
    return all(map(is_number, cells))


def _are_years(cells: Collection[str]) -> bool:
    return len(cells) > 0 and all(re.fullmatch(r"\d{4}", cell) for cell in cells)


def _continues_series(ids: list[str], other_ids: list[str]) -> bool:
    """Among node3 and node4, node1 is an id and no header word."""
    stems = {cell.rstrip(digits) for cell in other_ids if not is_number(cell)}
    return any(cell[-1:].isdigit() and cell.rstrip(digits) in stems for cell in ids)


def _filled_columns(rows: list[list[str]], width: int) -> list[list[str]]:
    return [[row[k] for row in rows if row[k]] for k in range(width)]


def _could_be_in(cell: str, column: list[str]) -> bool:
    if is_number(cell) and any(map(is_number, column)):
        return True
    return cell in column


def _are_names_like(ids: list[str], other_ids: list[str]) -> bool:
    """Whether some id is a name, and each is of a kind, name or number, that the others have."""
    if all(map(str.isdecimal, ids)):
        return False
    return {*map(str.isdecimal, ids)} <= {*map(str.isdecimal, other_ids)}


def is_title(rows: list[list[str]], usual: int, spaced: bool) -> bool:
    """Whether the first row has words, and a shape that no row of the table has.

    `usual` is the table's width, and `spaced` says whether spaces separate its cells.
    """
    row = rows[0]
    below = [other for other in rows[1:] if len(other) > 1]
    if not below or _all_numbers(row) or count_header_words(row) >= min(2, usual):
        return False
    if _recurs(row, below):
        return False
    ids = [other[0] for other in below[1:] or below]
    if _stands_above_header(row, below, usual, _all_numbers(ids)):
        return True
    if len(row) == usual:
        return False
    if len(row) > usual:  # a sentence, which its spaces cut into many cells
        return spaced and not _all_numbers(row[2:])
    # A short row may be a node with no label, or half an edge, unless it is unlike their ids.
    if " " in row[0] and not any(" " in name for name in ids):
        return True
    return len(row) == 1 and (_all_numbers(ids) or usual > 3)


def _stands_above_header(
    row: list[str], below: list[list[str]], usual: int, ids_are_numbers: bool
) -> bool:
    header, *body = below
    if not body or is_number(row[0]) or _recurs(header, body):
        return False
    has_only_words = not any(map(is_number, header))
    if has_only_words and ids_are_numbers:
        return True
    words_needed = 2 if len(row) == usual else 1  # a row of full width could well be data
    return count_header_words(header) >= words_needed and (has_only_words or len(row) < usual)


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Whether a word of this row is among the first two cells of another, and so names a node."""
    return any(cell and not is_number(cell) for other in below for cell in {*other[:2]} & {*row})
