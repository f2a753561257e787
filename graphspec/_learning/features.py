"""Bringing node features to a common scale, by rules that are fitted once and then kept."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from .._backend import HOST, Array, Floats, as_scipy, from_gpu
from .._types import DenseOrSparse, MatrixLike

SPARSE_SHARE = 0.25  # a column with at most this share of non-zeros is never centred
# So many sparse columns, with so many entries in an average row, are a bag of words.
BAG_COLUMNS, BAG_ENTRIES = 32, 3
ODD_SCALE = 10  # times the median: such a column is in other units
FARTHEST = 10  # standard deviations, so that one outlier cannot swamp its neighbours
LARGEST = 1e18  # of unscaled features, whose squares must fit in float32
HEAVY_TAIL = 1.5  # times the standard deviation that a column's quartiles suggest
_SCORES = np.linspace(-3, 3, 25)  # the normal scores at which a heavy-tailed column is measured
_ROWS_AT_ONCE = 1 << 14


def read_features(X: Any, n: int | None = None) -> Any:
    """Checked features on the host: a float64 CSR array, or a dense array as it came."""
    X = from_gpu(X)
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries; fill them in first")
    X = X if sp.issparse(X) else np.asarray(X)
    if X.dtype.kind == "O" and all(isinstance(v, numbers.Real | np.bool_) for v in X.flat):
        X = X.astype(np.float64)
    if X.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, not {X.dtype}; give categories in a DataFrame")
    if X.ndim != 2 or X.shape[1] == 0 or (n is not None and X.shape[0] != n):
        raise ValueError(f"X must have shape ({n or 'nodes'}, features), not {X.shape}")
    if sp.issparse(X):
        X = as_scipy(HOST.read(X), X.shape[1])
    values = X.data if sp.issparse(X) else X
    if not np.isfinite(values).all():
        row, column = _first_not_finite(X)
        raise ValueError(
            f"feature {column} of node {row} is {X[row, column]}. Features must be finite; "
            "in a DataFrame, NaN is a missing value"
        )
    return X


def _first_not_finite(X: Any) -> tuple[int, int]:
    if not sp.issparse(X):
        return divmod(int(np.argmin(np.isfinite(X))), int(X.shape[1]))
    entry = int(np.argmin(np.isfinite(X.data)))
    return int(np.searchsorted(X.indptr, entry, "right")) - 1, int(X.indices[entry])


def row_normalize(X: MatrixLike) -> DenseOrSparse:
    """Divide each row by the sum of its magnitudes, as Kipf and Welling do. Zero rows stay zero.

    Parameters
    ----------
    X : sparse or dense array, shape (n, features)
        The features, with one row for each node.

    Returns
    -------
    sparse or dense array, shape (n, features)
        A scaled copy.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.nn.row_normalize([[1, 3], [0, 0]])
    array([[0.25, 0.75],
           [0.  , 0.  ]])
    """
    return _unit_rows(read_features(X).astype(np.float64), 1)


def _unit_rows(X: Any, power: int) -> Any:
    sizes = (abs(X) ** power).sum(axis=1) ** (1 / power)
    return sp.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ X


class Scaling(NamedTuple):
    """(X − shift) / scale. Model files hold these fields."""

    shift: Floats
    scale: Floats
    bag: Array  # a mask of columns whose rows are then brought to length 1 together
    power: int  # of the norm that measures this length
    clip: bool  # whether the other columns are kept within FARTHEST
    tails: Array  # the columns that are also given by their ranks, as normal scores
    quantiles: Floats  # of each of those

    @classmethod
    def fit(cls, X: Any, rule: str | None, power: int) -> Scaling:
        """The rule depends on the values alone, not on whether they are stored sparse."""
        n, columns = X.shape
        shift, scale, bag = np.zeros(columns), np.ones(columns), np.full(columns, rule == "rows")
        plain = np.zeros(0, np.int64), np.zeros((0, len(_SCORES)))
        if rule in (None, "rows"):
            return cls(shift, scale, bag, 1, False, *plain)
        counts, sizes, signed = _survey(X)
        sparse = (counts <= SPARSE_SHARE * n) & (rule == "auto")
        scale[counts > 0] = sizes[counts > 0]
        if sparse.sum() >= BAG_COLUMNS and counts[sparse].sum() >= BAG_ENTRIES * n:
            usual = float(np.median(sizes[sparse & (counts > 0)]))
            odd = (counts > 0) & ((sizes > ODD_SCALE * usual) | (sizes < usual / ODD_SCALE))
            bag = sparse | ~(odd | signed | (counts > 0.9 * n))
            scale[bag & ~odd] = usual

        measured = np.flatnonzero(~(sparse | bag))
        X = X if len(measured) == columns else X[:, measured]
        # Dividing by the usual size first keeps squares from overflowing.
        mean = sum((part / scale[measured]).sum(axis=0) for part in _dense_parts(X)) / n
        squares = (((part / scale[measured] - mean) ** 2).sum(axis=0) for part in _dense_parts(X))
        spread = np.sqrt(sum(squares) / n)
        varies = spread > 1e-12
        shift[measured[varies]] = (mean * scale[measured])[varies]
        scale[measured[varies]] *= spread[varies]
        if rule == "standard":
            return cls(shift, scale, bag, power, True, *plain)

        sample = next(_dense_parts(X[:: -(-n // _ROWS_AT_ONCE)]))
        quantiles = np.quantile(sample, ndtr(_SCORES), axis=0).T
        middle = (quantiles[:, 15] - quantiles[:, 9]) / 1.5
        heavy = varies & (middle > 0) & (scale[measured] > HEAVY_TAIL * middle)
        return cls(shift, scale, bag, power, True, measured[heavy], quantiles[heavy])

    def apply(self, X: Any) -> Any:
        """Scaled features: a CSR array if most are zero, and otherwise dense in float32."""
        n, columns = X.shape
        if columns != len(self.scale):
            raise ValueError(f"the model was fitted on {len(self.scale)} features, not {columns}")
        entries = X.nnz if sp.issparse(X) else np.count_nonzero(X)
        if entries / n + np.count_nonzero(self.shift) <= SPARSE_SHARE * columns:
            X = sp.csr_array(X, dtype=np.float64)
            shift = sp.csr_array(np.ones((n, 1))) @ sp.csr_array(self.shift[None])
            blocks = self._blocks(X, (X - shift) @ sp.diags_array(1 / self.scale))
            stacked = sp.hstack([*map(sp.csr_array, blocks)], "csr")
            _require_moderate(stacked.data)
            return stacked
        out = np.empty((n, columns + len(self.tails)), np.float32)
        for k, part in enumerate(_dense_parts(X)):
            with np.errstate(over="ignore"):
                blocks = self._blocks(part, (part - self.shift) / self.scale)
                out[k * _ROWS_AT_ONCE :][: len(part)] = np.hstack(blocks)
        _require_moderate(out)
        return out

    def _blocks(self, X: Any, scaled: Any) -> list[Any]:
        """The bag, the other columns, and the normal scores."""
        if self.bag.all():
            return [_unit_rows(scaled, self.power)]
        others = scaled[:, ~self.bag] if self.bag.any() else scaled
        if self.clip:
            values = others.data if sp.issparse(others) else others
            values.clip(-FARTHEST, FARTHEST, out=values)
        tails = X[:, self.tails].toarray() if sp.issparse(X) else X[:, self.tails]
        # A tied value gets the middle of its ranks.
        scores = [
            (np.interp(column, q, _SCORES) - np.interp(-column, -q[::-1], _SCORES))[:, None] / 2
            for column, q in zip(tails.T, self.quantiles)
        ]
        if not self.bag.any():
            return [others, *scores]
        share = (others.shape[1] + len(scores)) ** -0.5  # together they weigh as much as the bag
        return [
            _unit_rows(scaled[:, self.bag], self.power),
            *(share * x for x in (others, *scores)),
        ]


def _require_moderate(values: Array) -> None:
    if values.size and max(values.max(), -values.min()) > LARGEST:
        raise ValueError(
            f"features beyond {LARGEST:g} overflow in the networks; fit with scaling='auto'"
        )


def _survey(X: Any) -> tuple[Array, Array, Array]:
    """Each column's count of non-zeros, their mean size, and whether any is negative."""
    counts, sizes, negatives = np.zeros((3, X.shape[1]))
    for part in [X] if sp.issparse(X) else _dense_parts(X):
        counts += (part != 0).sum(axis=0)
        sizes += (abs(part) / X.shape[0]).sum(axis=0)
        negatives += (part < 0).sum(axis=0)
    return counts, sizes * (X.shape[0] / np.maximum(counts, 1)), negatives > 0


def _dense_parts(X: Any) -> Any:
    for start in range(0, X.shape[0], _ROWS_AT_ONCE):
        part = X[start : start + _ROWS_AT_ONCE]
        yield part.toarray() if sp.issparse(part) else part.astype(np.float64, order="C")
