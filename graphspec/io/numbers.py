"""Cells as numbers, with a decimal point or a decimal comma."""

import csv
import io
import re
from contextlib import suppress
from typing import NoReturn

import numpy as np

from .._backend import Array
from .columns import SPACE, as_bytes, factorize_forms, read_csv, stack, strings
from .source import FileError

# In either notation. For judging a table's layout, not for reading values.
is_number = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?").fullmatch
_SPACED = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3})")  # thousands, as French has them
_EITHER = rb"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # thousands, or three decimals
_GROUPED = {
    ".": rb"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?",
    ",": rb"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?",
}
_OTHER_SIGN = {".": ",", ",": "."}


def are_numbers(cells: Array) -> Array:
    """`is_number` for each cell of a column."""
    codes, forms = factorize_forms(cells)
    return np.array([bool(is_number(form)) for form in forms])[codes]


def to_float(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def read_numbers(
    columns: list[Array], lines: Array, names: list[str], separator: str, decimal: str | None
) -> Array:
    """Columns of cells as a matrix of finite numbers, or an error that names the cell.

    The cells become one text with a line for each, so that it is searched and parsed whole.
    """
    if not columns:
        return np.empty((len(lines), 0))
    text = _one_a_line(columns)

    def refuse(cell: int, problem: str) -> NoReturn:
        row, column = divmod(cell, len(columns))
        [content] = strings(columns[column][row : row + 1])
        shown = repr(content) if content else "empty"
        raise FileError(f"{names[column]} is {shown}, {problem}", lines[row])

    def refuse_any(found: re.Match[bytes] | None, problem: str) -> None:
        if found:
            refuse(text.count(b"\n", 0, found.start(1)), problem)

    if decimal is None:
        example = _first_with(".,", text, unless=_EITHER)
        if not example:
            doubtful = _first_with(".," if separator == ";" else ",", text)
            advice = "name the decimal sign with decimal= (--decimal)"
            refuse_any(doubtful, f"which may have thousands or decimals; {advice}")
        decimal = _decimal_sign(example[1].decode()) if example else "."
    other = _OTHER_SIGN[decimal]
    mixed = _first_with(other, text, unless=_GROUPED[decimal])
    refuse_any(mixed, f"but the decimal sign here is {decimal!r}")
    values = _to_floats(text.replace(other.encode(), b"").replace(b",", b"."))
    finite = np.isfinite(values)
    if not finite.all():
        refuse(int(finite.argmin()), "where a finite number is needed")
    return values.reshape(len(lines), len(columns))


def _one_a_line(columns: list[Array]) -> bytes:
    """The cells, row after row, with ASCII's minus. Any blanks around them are spaces."""
    cells = stack(columns, axis=1)
    if cells.dtype != object and _is_printable_ascii(cells):
        data = as_bytes(cells)
        np.maximum(data, SPACE, out=data)
        data[:, -1] = ord("\n")
        return bytes(data)
    text = "".join([cell.replace("\n", " ") + "\n" for cell in strings(cells)])
    return _SPACED.sub("", text).replace("−", "-").encode()


def _is_printable_ascii(cells: Array) -> bool:
    data = as_bytes(cells)
    return bool(data.max() < 128 and (data - 1).min() >= SPACE - 1)  # the padding wraps around


def _first_with(signs: str, text: bytes, unless: bytes = b"") -> re.Match[bytes] | None:
    """The first line that has one of the signs, unless it is of that form, as a match's group 1."""
    if not any(sign in text for sign in signs.encode()):
        return None
    passed_over = rb"[^%b\n]*+\n| *+%b *+\n" % (signs.encode(), unless)
    return re.match(rb"(?:%b)*+(.+)" % passed_over, text)


def _decimal_sign(number: str) -> str:
    """Its last point or comma, unless that repeats and so marks thousands."""
    last = max(".,", key=number.rfind)
    return last if number.count(last) < 2 else _OTHER_SIGN[last]


def _to_floats(text: bytes) -> Array:
    """The number on each line, or NaN."""
    if not any(letter in text for letter in b"uUlL"):  # pandas takes true and false for 1 and 0
        with suppress(ValueError):
            stream = io.BytesIO(text)
            frame = read_csv(stream, dtype=float, quoting=csv.QUOTE_NONE, skip_blank_lines=False)
            return frame[0].to_numpy(copy=True)
    # pandas does not say which line it refuses.
    return np.array([*map(to_float, text.decode().split("\n")[:-1])])
