"""Covering a row of any width with a few shapes of vector registers."""

import functools
from itertools import pairwise
from typing import NamedTuple

from ..machine import LINE

MOST_VECTORS = 4  # to a row. The widest vector is a cache line.


class Panel(NamedTuple):
    """Adjacent columns that are held in registers together."""

    lanes: int
    vectors: int
    first: int  # the first column, in bytes
    last: int  # where the last vector starts, in bytes from `first`


@functools.lru_cache
def panels(columns: int, itemsize: int, most: int = MOST_VECTORS) -> list[Panel]:
    """Cover a row. There are 11 shapes of panel in float32 and 9 in float64, for all widths.

    A panel has up to `most` vectors, but the last always has two if they overlap.
    """
    power_of_two = 1 << (columns.bit_length() - 1)  # the largest that the row can fill
    lanes = min(LINE // itemsize, power_of_two)
    vectors = -(-columns // lanes)
    count = -(-vectors // most)
    cuts = [vectors * k // count for k in range(count + 1)]
    if columns % lanes and cuts[-2] == vectors - 1:
        del cuts[-2]  # the last vector overlaps the one before, so they must go together
    covering = []
    for start, stop in pairwise(cuts):
        first = start * lanes
        last = min(stop * lanes, columns) - lanes  # it moves back so as not to pass the row's end
        covering.append(Panel(lanes, stop - start, first * itemsize, (last - first) * itemsize))
    return covering
