"""NumPy's masked arrays. `np.asarray` would bring out the fill values that lie under the mask."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np


def unmasked(x: Any, missing: float = np.nan) -> Any:
    """With `missing` for each masked number, in an array or in nested lists of them."""
    if isinstance(x, list | tuple) and _holds_masks(x):
        return [unmasked(row, missing) for row in x]
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "biufcO" and x.mask.any():
        return np.where(x.mask, missing, x.data)
    return x


def _holds_masks(items: Sequence[Any]) -> bool:
    """A level at a time, so that no Python runs for each number."""
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    if kinds.isdisjoint({list, tuple}):
        return False
    rows = (row for row in items if type(row) in (list, tuple))
    return _holds_masks([*chain.from_iterable(rows)])
