"""Telling titles and the header from data, for every kind of table."""

import re
from collections.abc import Callable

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
    """Whether the first row names the columns, given which hold ids. None if that is open."""
    first, below = rows[0], [row for row in rows[1:] if row != rows[0]]
    ids, others = [first[k] for k in places], [row[k] for row in below for k in places if row[k]]
    values = {k: cell for k, cell in enumerate(first) if k not in places and cell}
    if not first[0] and len(first) > len(places):  # the corner that pandas and R leave blank
        return True
    numbered = all(map(is_number, others))
    if numbered and all(is_number(cell) or not cell for cell in ids):
        return False
    if any(map(is_node, ids)):
        return False
    # Among node3 and node4, node1 is an id and no header word.
    stems = {cell.rstrip("0123456789") for cell in others if not is_number(cell)}
    alike = any(cell[-1:].isdigit() and cell.rstrip("0123456789") in stems for cell in ids)
    years = len(ids) == 1 and values and all(re.fullmatch(r"\d{4}", v) for v in values.values())
    if years or (count_header_words(ids) == len(ids) and not alike):
        return True
    columns = [[row[k] for row in below if row[k]] for k in range(len(first))]
    numeric = {k for k, column in enumerate(columns) if column and all(map(is_number, column))}
    if any(not is_number(values[k]) for k in numeric & {*values}):  # a word above numbers
        return True
    mixed = {k for k in values if is_number(values[k]) and any(map(is_number, columns[k]))}
    like_data = [k in mixed or values[k] in columns[k] for k in values]
    if all(like_data) if len(ids) == 1 else any(like_data):
        kinds = {*map(str.isdecimal, ids)}
        same_kind = False in kinds and kinds <= {*map(str.isdecimal, others)}
        return False if same_kind or len(ids) == 1 else None
    named = count_header_words(first) >= len(ids) and not alike
    if (named or numeric & {*places}) and not any(map(is_number, ids)):
        return True
    return None if below else False


def is_title(rows: list[list[str]], usual: int, spaced: bool) -> bool:
    """Whether the first row has words, and a shape that no row of the table has."""
    row, below = rows[0], [other for other in rows[1:] if len(other) > 1]
    if not below or all(map(is_number, row)) or count_header_words(row) >= min(2, usual):
        return False
    if _recurs(row, below):
        return False
    ids = [other[0] for other in below[1:] or below]
    numbered, words = all(map(is_number, ids)), not any(map(is_number, below[0]))
    named = count_header_words(below[0]) >= (2 if len(row) == usual else 1)
    headed = (named and (words or len(row) < usual)) or (words and numbered)
    if headed and len(below) > 1 and not is_number(row[0]) and not _recurs(below[0], below[1:]):
        return True
    if len(row) >= usual:
        return len(row) > usual and spaced and not all(map(is_number, row[2:]))
    # A short row may be a node with no label, or half an edge, unless it is unlike their ids.
    phrase = " " in row[0] and not any(" " in name for name in ids)
    return phrase or (len(row) == 1 and (numbered or usual > 3))


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    return any(cell and not is_number(cell) for other in below for cell in {*other[:2]} & {*row})
