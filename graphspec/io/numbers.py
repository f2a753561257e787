"""Cells as numbers, with a decimal point or a decimal comma."""

import re
from typing import Any

import numpy as np

from .._backend import Floats
from .text import TextTable, pandas

_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # thousands, or three decimals
_SPACED = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3})")  # thousands, as French has them
_GROUPED = {
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def read_numbers(
    table: TextTable, codes: Any, texts: Any, lines: Any, names: list[str], decimal: str | None
) -> Floats:
    """Cells from `TextTable.coded` as finite numbers, or an error that names the cell."""
    shape = codes.shape
    codes, used = pandas().factorize(codes.ravel())
    distinct = [_SPACED.sub("", cell) for cell in texts[used]]

    def refusal(index: int, problem: str) -> ValueError:
        row, column = divmod(int(np.argmax(codes == index)), shape[1])
        shown = repr(distinct[index]) if distinct[index] else "empty"
        return table.error(lines[row], f"{names[column]} is {shown}, {problem}")

    if decimal is None:
        signs = ".," if table.separator == ";" else ","
        marked = [k for k, cell in enumerate(distinct) if "," in cell or signs[0] in cell]
        clear = (
            cell
            for cell in distinct
            if ("," in cell or "." in cell) and not _EITHER.fullmatch(cell)
        )
        if (example := next(clear, None)) is None and marked:
            raise refusal(
                marked[0],
                "which may have thousands or decimals; name the decimal sign with decimal= "
                "(--decimal)",
            )
        decimal = _decimal_sign(example or ".")

    other, values = "." if decimal == "," else ",", np.empty(len(distinct))
    for index, cell in enumerate(distinct):
        if other in cell and not _GROUPED[decimal].fullmatch(cell):
            raise refusal(index, f"but the decimal sign here is {decimal!r}")
        plain = cell.replace(other, "").replace(",", ".").replace("−", "-")
        try:
            values[index] = np.nan if "_" in plain else float(plain)
        except ValueError:
            values[index] = np.nan
    if not (finite := np.isfinite(values)).all():
        raise refusal(int(finite.argmin()), "where a finite number is needed")
    numbers: Floats = values[codes].reshape(shape)
    return numbers


def _decimal_sign(example: str) -> str:
    """The last sign in a number is the decimal one, unless it repeats."""
    last = max(".,", key=example.rfind)
    return last if example.count(last) == 1 else ".,".replace(last, "")
