"""Cells as pandas parses them, and what can be told of a whole column at once.

Making a string for every cell is slow. So short cells are UTF-8 bytes, padded with at least one
zero to a multiple of eight, and only long ones are strings. Neither kind is stripped of blanks.
"""

from typing import Any

import numpy as np

from .._backend import Array
from .._errors import optional_import

WORD = 8  # bytes, which are compared together as one integer
SPACE = ord(" ")  # tabs and line breaks have lower codes


def pandas() -> Any:
    return optional_import("pandas", "io")


def read_csv(stream: Any, **options: Any) -> Any:
    # Older versions get the last digits wrong, and drop extra cells where a chunk begins.
    if pandas().__version__.startswith(("2.", "3.0.")):
        options |= {"float_precision": "round_trip", "low_memory": False}
    return pandas().read_csv(stream, header=None, na_filter=False, skipinitialspace=True, **options)


def as_bytes(cells: Array) -> Array:
    """A view of short cells, with a row of bytes for each."""
    return cells.view(np.uint8).reshape(-1, cells.itemsize)


def strings(cells: Array) -> list[str]:
    """The stripped text of each cell."""
    texts = cells.tolist()
    if cells.dtype != object:
        texts = map(bytes.decode, texts)
    return [*map(str.strip, texts)]


def row(columns: list[Array], k: int) -> list[str]:
    return [strings(column[k : k + 1])[0] for column in columns]


def stack(columns: list[Array], axis: int) -> Array:
    """All the cells in one line: column after column for axis 0, and row after row for 1."""
    if any(column.dtype == object for column in columns):
        columns = [np.array(strings(column), object) for column in columns]
    return np.stack(columns, axis).ravel()


def factorize(cells: Array) -> tuple[Array, Array]:
    """A code for each cell, and the stripped text of each code, in the order of appearance."""
    if cells.dtype == object:
        codes, distinct = pandas().factorize(cells)
    else:
        codes, distinct = _factorize_words(cells)
    texts = distinct.tolist()
    if cells.dtype != object:
        texts = [*map(bytes.decode, texts)]
    stripped = [*map(str.strip, texts)]
    if stripped == texts:
        return codes, np.array(texts, object)
    merged, distinct = pandas().factorize(np.array(stripped, object))
    return merged[codes], distinct


def _factorize_words(cells: Array) -> tuple[Array, Array]:
    first, *others = as_bytes(cells).view(np.uint64).T
    codes, seen = pandas().factorize(first)
    found = seen[:, None]
    for word in (word for word in others if word.any()):
        more, seen = pandas().factorize(word)
        codes, pairs = pandas().factorize(codes * len(seen) + more)
        found = np.column_stack([found[pairs // len(seen)], seen[pairs % len(seen)]])
    return codes, found.view(f"S{WORD * found.shape[1]}").ravel()


def factorize_forms(cells: Array) -> tuple[Array, Array]:
    """As `factorize`, but cells may share a code if they differ only in their digits.

    A million numbers have a few dozen forms, such as -0.000, and so are soon told from words.
    """
    if cells.dtype == object:
        return factorize(cells)
    data = as_bytes(cells)
    digits = data - ord("0")  # unsigned, so lower codes wrap around
    digits *= digits < 10
    return factorize((data - digits).view(cells.dtype).ravel())


def is_blank(cells: Array) -> Array:
    blank = np.ones(len(cells), bool)
    if cells.dtype != object:
        blank = as_bytes(cells)[:, 0].view(np.int8) <= SPACE  # or negative, if it is not ASCII
    if blank.any():
        codes, texts = factorize(cells[blank])
        blank[blank] = (texts == "")[codes]
    return blank
