"""Cells as numbers, with a decimal point or a decimal comma."""

import csv
import re
from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from .._backend import Array
from .columns import FLOAT, SPACE, as_bytes, factorize_forms, is_blank, parse, stack, strings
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
    if cells.dtype == float:
        return ~is_blank(cells)
    codes, forms = factorize_forms(cells)
    return np.array([bool(is_number(form)) for form in forms])[codes]


def to_float(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def plain_numbers(
    sample: dict[int, list[str]], decimal: str | None
) -> tuple[list[int], str | None]:
    """Judging by their first cells, the columns that pandas can read as floats, and their sign.

    There are none while the decimal sign is open, because floats could not settle it.
    """

    def shown_by(places: Iterable[int]) -> str | None:
        rows = zip(*(sample[k] for k in places))
        texts = ("\n".join(filter(is_number, row)) + "\n" for row in rows)
        signs = (_shown_sign(text.encode()) for text in texts)
        return decimal or next(filter(None, signs), None)

    sign = shown_by(sample)
    if sign is None:
        return [], None
    is_plain = re.compile(rf"[-+0-9eE{sign}]*[0-9]").fullmatch
    plain = [k for k, cells in sample.items() if is_plain("".join(cells))]
    # The other columns may prove to be text, which has no say.
    return (plain, sign) if shown_by(plain) == sign else ([], None)


def read_numbers(
    columns: list[Array], lines: Array, names: list[str], separator: str, decimal: str | None
) -> Array:
    """Columns as a matrix of finite numbers, or an error that names the cell.

    Those that are not yet floats become one text, which is searched and parsed whole.
    """
    if not columns:
        return np.empty((len(lines), 0))
    places = [k for k, column in enumerate(columns) if column.dtype != float]

    def refuse(row: int, k: int, problem: str) -> NoReturn:
        cell = columns[k][row : row + 1]
        shown = "empty" if is_blank(cell)[0] else repr(strings(cell)[0])
        raise FileError(f"{names[k]} is {shown}, {problem}", lines[row])

    numbers = dict(enumerate(columns))
    if places:
        text = _one_a_line([columns[k] for k in places])
        decimal = decimal or _shown_sign(text)
        found, problem = _misplaced_sign(text, separator, decimal)
        if found:
            row, place = divmod(text.count(b"\n", 0, found.start(1)), len(places))
            refuse(row, places[place], problem)
        text = text.replace(_OTHER_SIGN[decimal or "."].encode(), b"").replace(b",", b".")
        numbers.update(zip(places, _to_floats(text).reshape(len(lines), -1).T))
    values = np.stack([*numbers.values()], axis=1)
    finite = np.isfinite(values)
    if not finite.all():
        row, k = np.argwhere(~finite)[0]
        refuse(row, k, "where a finite number is needed")
    return values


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


def _shown_sign(text: bytes) -> str | None:
    """The decimal sign of the first number that leaves no doubt, if there is one."""
    found = _first_with(".,", text, unless=_EITHER)
    if not found:
        return None
    number = found[1].decode()
    last = max(".,", key=number.rfind)
    return last if number.count(last) < 2 else _OTHER_SIGN[last]  # if it repeats, it groups


def _misplaced_sign(
    text: bytes, separator: str, decimal: str | None
) -> tuple[re.Match[bytes] | None, str]:
    """The first line whose points or commas cannot be read, if any, and the reason."""
    if decimal is None:
        found = _first_with(".," if separator == ";" else ",", text)
        advice = "name the decimal sign with decimal= (--decimal)"
        return found, f"which may have thousands or decimals; {advice}"
    found = _first_with(_OTHER_SIGN[decimal], text, unless=_GROUPED[decimal])
    return found, f"but the decimal sign here is {decimal!r}"


def _to_floats(text: bytes) -> Array:
    """The number on each line, or NaN."""
    try:
        return parse(text, 0, 1, ",", dtype=FLOAT, quoting=csv.QUOTE_NONE)[0]
    except ValueError:  # pandas does not say which line it refuses
        return np.array([*map(to_float, text.decode().split("\n")[:-1])])
