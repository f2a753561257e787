"""NumPy's masked arrays. `np.asarray` would bring out the fill values that lie under the mask."""

from typing import Any

import numpy as np


def unmasked(x: Any, missing: float = np.nan) -> Any:
    """With `missing` for each masked number, in an array or a list of them."""
    if isinstance(x, list | tuple) and np.ma.MaskedArray in map(type, x):
        return [unmasked(row, missing) for row in x]
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "biufcO" and x.mask.any():
        return np.where(x.mask, missing, x.data)
    return x
