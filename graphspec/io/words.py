"""Text that is only numbers with blanks between them."""

import csv
import re
from itertools import islice

import numpy as np

from .._backend import Array, Floats
from .columns import FLOAT, SPACE, parse
from .numbers import to_float

_ONE_A_LINE = bytes.maketrans(bytes(range(SPACE + 1)), b"\n" * (SPACE + 1))
_WORD = re.compile(rb"[^\0- ]+")
_FEW_BYTES = 20_000  # for which Python is quicker than starting pandas


def numbers_in(text: bytes) -> Floats:
    """NaN for a word that is no number."""
    if len(text) > _FEW_BYTES:
        try:
            options = {"dtype": FLOAT, "quoting": csv.QUOTE_NONE, "skip_blank_lines": True}
            return np.asarray(parse(text.translate(_ONE_A_LINE), 0, 1, "\t", **options)[0])
        except ValueError:  # pandas does not say which word it refuses
            pass
    return np.array([to_float(word.decode("latin-1")) for word in _WORD.findall(text)], float)


def numbers_by_line(text: bytes) -> tuple[Floats, Array]:
    """The numbers, and how many of them each line has."""
    data = np.frombuffer(b"\n" + text, np.uint8)
    is_blank = data <= SPACE
    starts = np.flatnonzero(is_blank[:-1] > is_blank[1:])
    breaks = np.flatnonzero(data == ord("\n"))
    return numbers_in(text), np.diff(np.searchsorted(starts, breaks), append=len(starts))


def word_at(text: bytes, place: int) -> str:
    return next(islice(_WORD.finditer(text), place, None))[0][:40].decode(errors="replace")
