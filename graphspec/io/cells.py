"""Telling what kind each column of a table is: numbers, booleans or text."""

import numpy as np

from .._backend import Array
from .._cells import BOOLEANS, MOST_NUMBERED_LEVELS
from .._dates import looks_like_date
from .columns import factorize, factorize_forms
from .formulas import FAILED_FORMULAS, unprotect_all
from .joining import Rows
from .numbers import is_number, read_numbers

MISSING = {"", "?", "NA", "nan", "NaN", "<NA>", "N/A", "n/a", "NULL", "null", *FAILED_FORMULAS}


def read_columns(rows: Rows, separator: str) -> list[Array]:
    """Each column as floats with NaN for missing, or as text with None."""
    columns = {}
    numeric = {}  # they are read together, so as to share one decimal sign
    missing = {}
    for k, cells in enumerate(rows.columns):
        if cells.dtype == float:
            columns[k] = cells
            continue
        codes, forms = factorize_forms(cells)
        missing[k] = np.array([form in MISSING for form in forms])[codes]
        cells = cells.copy()
        if any(map(_is_word, forms)):
            codes, texts = factorize(cells)
            words = [*filter(_is_word, texts)]
            numbers = sum(text not in MISSING for text in texts) - len(words)
            if numbers <= 2 and all(word.lower() in BOOLEANS for word in words):
                for word in words:
                    cells[(texts == word)[codes]] = BOOLEANS[word.lower()]
            elif numbers <= max(MOST_NUMBERED_LEVELS, len(words)):
                columns[k] = unprotect_all(texts)[codes]
                columns[k][missing[k]] = None
                continue
        cells[missing[k]] = "0"
        numeric[k] = cells
    shown = [f"column {rows.names[k]!r}" for k in numeric]
    values = read_numbers([*numeric.values()], rows.lines, shown, separator, rows.decimal)
    for k, column in zip(numeric, values.T):
        columns[k] = np.where(missing[k], np.nan, column)
    return [columns[k] for k in sorted(columns)]


def _is_word(text: str) -> bool:
    if looks_like_date(text):
        return True
    return text not in MISSING and not is_number("".join(text.split()))
