"""Cells as numbers, with a decimal point or a decimal comma."""

import re
from typing import Any

import numpy as np

from .._backend import Array
from .._errors import optional_import
from .source import FileError

# In either notation. For judging a table's layout, not for reading values.
is_number = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?").fullmatch
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # thousands, or three decimals
_SPACED = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3})")  # thousands, as French has them
_GROUPED = {
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_OTHER_SIGN = {".": ",", ",": "."}


def pandas() -> Any:
    return optional_import("pandas", "io")


def read_csv(stream: Any, **options: Any) -> Any:
    # Older versions get the last digits wrong, and drop extra cells where a chunk begins.
    if pandas().__version__.startswith(("2.", "3.0.")):
        options |= {"float_precision": "round_trip", "low_memory": False}
    return pandas().read_csv(stream, header=None, na_filter=False, skipinitialspace=True, **options)


def to_float(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell)
    except ValueError:
        return np.nan


def read_numbers(cells: Array, lines: Array, names: list[str], separator: str, decimal: Any) -> Any:
    """Cells of text as finite numbers, or an error that names the cell."""
    codes, distinct = pandas().factorize(cells.ravel())
    distinct = [_SPACED.sub("", cell) for cell in distinct]

    def refuse(wrong: Any, problem: str) -> None:
        if np.any(wrong):
            row, column = divmod(int(np.argmax(codes == np.argmax(wrong))), cells.shape[1])
            shown = repr(cells[row, column]) if cells[row, column] else "empty"
            raise FileError(f"{names[column]} is {shown}, {problem}", lines[row])

    if decimal is None:
        clear = (c for c in distinct if ("," in c or "." in c) and not _EITHER.fullmatch(c))
        example = next(clear, "")
        if not example:
            doubtful = ["," in cell or (separator == ";" and "." in cell) for cell in distinct]
            advice = "name the decimal sign with decimal= (--decimal)"
            refuse(doubtful, f"which may have thousands or decimals; {advice}")
        decimal = _decimal_sign(example)
    other = _OTHER_SIGN[decimal]
    mixed = [other in cell and not _GROUPED[decimal].fullmatch(cell) for cell in distinct]
    refuse(mixed, f"but the decimal sign here is {decimal!r}")
    plain = (cell.replace(other, "").replace(",", ".").replace("−", "-") for cell in distinct)
    values = np.fromiter(map(to_float, plain), float)
    refuse(~np.isfinite(values), "where a finite number is needed")
    return values[codes].reshape(cells.shape)


def _decimal_sign(number: str) -> str:
    """Its last point or comma, unless that repeats and so marks thousands. By default a point."""
    last = max(".,", key=number.rfind)
    return last if number.count(last) < 2 else _OTHER_SIGN[last]
