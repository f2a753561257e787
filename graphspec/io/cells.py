"""Telling what kind each column of a table is: numbers, booleans or text."""

import numpy as np

from .._backend import Array
from .._cells import BOOLEANS, MOST_NUMBERED_LEVELS
from .formulas import unprotect
from .joining import Rows
from .numbers import is_number, pandas, read_numbers

MISSING = "", "?", "NA", "nan", "NaN", "<NA>", "#N/A", "N/A", "n/a", "NULL"


def read_columns(rows: Rows, separator: str, decimal: str | None) -> list[Array]:
    """Each column as floats with NaN for missing, or as text with None."""
    cells = rows.cells.copy()
    missing = np.zeros(cells.shape, bool)
    columns = []
    numeric = []  # their places: they are read together, so as to share one decimal sign
    for k, column in enumerate(cells.T):
        codes, texts = pandas().factorize(column)
        absent = np.isin(texts, MISSING)
        missing[:, k] = absent[codes]
        present = texts[~absent]
        words = [text for text in present if not is_number("".join(text.split()))]
        numbers = len(present) - len(words)
        if all(word.lower() in BOOLEANS for word in words) and numbers <= 2:
            texts = np.array([BOOLEANS.get(text.lower(), text) for text in texts], object)
        elif words and numbers <= max(MOST_NUMBERED_LEVELS, len(words)):
            columns.append(np.where(absent, np.array(None), [*map(unprotect, texts)])[codes])
            continue
        column[:] = np.where(absent, "0", texts)[codes]
        numeric.append(k)
    shown = [f"column {rows.names[k]!r}" for k in numeric]
    values = read_numbers(cells[:, numeric], rows.lines, shown, separator, decimal)
    for k, column in zip(numeric, np.where(missing[:, numeric], np.nan, values).T):
        columns.insert(k, column)
    return columns
