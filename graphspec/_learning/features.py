"""Bringing node features to a common scale, by rules that are fitted once and then kept."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from .._backend import HOST, Array, Floats, as_scipy
from .._backend.exchange import to_host
from .._types import DenseOrSparse, MatrixLike

SPARSE_SHARE = 0.25  # a column with at most this share of non-zeros is never centred
# So many sparse columns, with so many entries in an average row, are a bag of words.
BAG_COLUMNS, BAG_ENTRIES = 32, 3
FULL_SHARE = 0.9  # a column with more non-zeros is a measurement, even beside a bag
ODD_SCALE = 10  # times the median: such a column is in other units
FARTHEST = 10  # standard deviations, so that one outlier cannot swamp its neighbours
FAR_SHARE = 0.2  # of the nodes. By Chebyshev's inequality, at most 1% of fitted ones are so far.
LARGEST = 1e18  # of unscaled features, whose squares must fit in float32
HEAVY_TAIL = 1.5  # times the standard deviation that a column's quartiles suggest
_SCORES = np.linspace(-3, 3, 25)  # the normal scores at which a heavy-tailed column is measured
_LOWER, _UPPER = 9, 15  # the places of ∓0.75 among them, which are about the quartiles
LEAST_SPREAD = 1e-12  # relative to a column's size: less is the rounding of a constant
_SAMPLED_ROWS = 200
_ROWS_AT_ONCE = 1 << 14  # bounds the memory of dense float64 copies


def read_features(X: Any, n: int | None = None) -> Any:
    """Checked features on the host: a float64 CSR array, or a dense array as it came."""
    X = to_host(X)
    if not sp.issparse(X):
        X = np.asarray(X)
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
    return _unit_rows(read_features(X).astype(np.float64, copy=False), 1)


def _unit_rows(X: Any, power: int) -> Any:
    """Each row divided by its norm, (Σ |x|^power)^(1 / power), unless that is 0."""
    sizes = (abs(X) ** power).sum(axis=1) ** (1 / power)
    factors = 1 / np.where(sizes > 0, sizes, 1)
    return sp.diags_array(factors) @ X if sp.issparse(X) else factors[:, None] * X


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
        shift, scale = np.zeros(columns), np.ones(columns)
        bag = np.full(columns, rule == "rows")
        tails, quantiles = np.zeros(0, np.int64), np.zeros((0, len(_SCORES)))
        if rule in (None, "rows"):
            return cls(shift, scale, bag, power=1, clip=False, tails=tails, quantiles=quantiles)

        counts, sizes, signed = _survey(X)
        used = counts > 0
        scale[used] = sizes[used]
        sparse = np.zeros(columns, bool)
        if rule == "auto":
            sparse = counts <= SPARSE_SHARE * n
        if sparse.sum() >= BAG_COLUMNS and counts[sparse].sum() >= BAG_ENTRIES * n:
            usual = float(np.median(sizes[sparse & used]))
            odd = used & ((sizes > ODD_SCALE * usual) | (sizes < usual / ODD_SCALE))
            # A common word is not sparse, but belongs to the bag if it looks like a count.
            bag = sparse | ~(odd | signed | (counts > FULL_SHARE * n))
            scale[bag & ~odd] = usual

        measured = np.flatnonzero(~(sparse | bag))
        if len(measured) < columns:
            X = X[:, measured]
        mean, spread = _moments(X, scale[measured])
        varies = spread > LEAST_SPREAD
        shift[measured[varies]] = (mean * scale[measured])[varies]
        scale[measured[varies]] *= spread[varies]

        if rule == "auto":
            sample = next(_dense_parts(X[:: math.ceil(n / _ROWS_AT_ONCE)]))
            quantiles = np.quantile(sample, ndtr(_SCORES), axis=0).T
            width = _SCORES[_UPPER] - _SCORES[_LOWER]
            robust_spread = (quantiles[:, _UPPER] - quantiles[:, _LOWER]) / width
            heavy = varies & (robust_spread > 0) & (scale[measured] > HEAVY_TAIL * robust_spread)
            tails, quantiles = measured[heavy], quantiles[heavy]
        return cls(shift, scale, bag, power, clip=True, tails=tails, quantiles=quantiles)

    def apply(self, X: Any) -> Any:
        """Scaled features: a CSR array if most are zero, and otherwise dense in float32."""
        n, columns = X.shape
        if columns != len(self.scale):
            raise ValueError(f"the model was fitted on {len(self.scale)} features, not {columns}")
        entries = X.nnz if sp.issparse(X) else np.count_nonzero(X)
        entries_in_a_row = entries / n + np.count_nonzero(self.shift)  # centring fills a column
        if entries_in_a_row <= SPARSE_SHARE * columns:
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
                start = k * _ROWS_AT_ONCE
                out[start : start + len(part)] = np.hstack(blocks)
        _require_moderate(out)
        return out

    def out_of_reach(self, X: Any) -> Array:
        """The centred columns that are clipped at many nodes, as one in other units would be."""
        centred = np.flatnonzero(self.shift)
        sample = next(_dense_parts(X[:: math.ceil(X.shape[0] / _SAMPLED_ROWS)][:, centred]))
        is_far = abs(sample - self.shift[centred]) > FARTHEST * self.scale[centred]
        return centred[is_far.mean(axis=0) > FAR_SHARE]

    def _blocks(self, X: Any, scaled: Any) -> list[Any]:
        """The bag, the other columns, and the normal scores."""
        if self.bag.all():
            return [_unit_rows(scaled, self.power)]
        others = scaled[:, ~self.bag] if self.bag.any() else scaled
        if self.clip:
            values = others.data if sp.issparse(others) else others
            values.clip(-FARTHEST, FARTHEST, out=values)
        tails = X[:, self.tails].toarray() if sp.issparse(X) else X[:, self.tails]
        scores = [_normal_scores(column, q)[:, None] for column, q in zip(tails.T, self.quantiles)]
        if not self.bag.any():
            return [others, *scores]
        share = (others.shape[1] + len(scores)) ** -0.5  # together they weigh as much as the bag
        return [
            _unit_rows(scaled[:, self.bag], self.power),
            *(share * x for x in (others, *scores)),
        ]


def _moments(X: Any, sizes: Array) -> tuple[Array, Array]:
    """The columns' means and standard deviations, in units of `sizes` so that squares fit."""
    n = X.shape[0]
    mean = sum((part / sizes).sum(axis=0) for part in _dense_parts(X)) / n
    variance = sum(((part / sizes - mean) ** 2).sum(axis=0) for part in _dense_parts(X)) / n
    return mean, np.sqrt(variance)


def _normal_scores(values: Array, quantiles: Array) -> Array:
    """Φ⁻¹(F(x)), for the distribution F with these quantiles. A tie gets the middle score."""
    highest = np.interp(values, quantiles, _SCORES)
    lowest = -np.interp(-values, -quantiles[::-1], _SCORES)
    return (highest + lowest) / 2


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
