"""From a user's features to a model's inputs, by rules that are fitted once and then kept."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._operators import Operator
from ..nn.sparse import SparseMatrix
from . import storage
from .features import Scaling, read_features
from .labels import as_array
from .tables import Column, Table, encode

NODES_IN_A_SUM = 64
NO_FINGERPRINT = np.zeros(0)


class Encoder(NamedTuple):
    columns: list[Column] | None  # if the features were a table
    scaling: Scaling | None  # if there were any

    @classmethod
    def fit(cls, X: Any, n: int, rule: str | None, power: int) -> tuple[Self, Any]:
        """The encoder, and what it makes of X."""
        if X is None:
            return cls(None, None), sp.eye_array(n, format="csr")
        columns = [*map(Column.fit, *X)] if isinstance(X, Table) else None
        if columns == []:
            raise ValueError("X has no columns but the labels; leave the features out")
        if columns and all(column.levels == [] for column in columns):
            raise ValueError("X has only text that never repeats; leave the features out")
        X = read_features(X if columns is None else encode(columns, X), n)
        scaling = Scaling.fit(X, rule, power)
        return cls(columns, scaling), scaling.apply(X)

    def __call__(self, X: Any, n: int) -> Any:
        if self.scaling is None:
            return sp.eye_array(n, format="csr")
        if self.columns and hasattr(X, "columns"):
            X = encode(self.columns, Table.of(X))
        elif self.columns:
            X = as_array(X)
            if X.shape != (n, len(self.columns)):
                raise ValueError(f"X must have shape {n, len(self.columns)}, not {X.shape}")
            named = Table.of(dict(enumerate(X.T)))._replace(names=[c.name for c in self.columns])
            X = encode(self.columns, named)
        return self.scaling.apply(read_features(X, n))

    def describe(self) -> tuple[dict[str, Any], storage.Arrays]:
        arrays = storage.nest({"scaling": self.scaling._asdict()}) if self.scaling else {}
        return {"columns": self.columns and [column._asdict() for column in self.columns]}, arrays

    @classmethod
    def rebuild(cls, header: dict[str, Any], arrays: storage.Arrays) -> Self:
        columns = header["columns"] and [Column(**column) for column in header["columns"]]
        fields = {name: value[()] for name, value in storage.part(arrays, "scaling").items()}
        return cls(columns, Scaling(**fields) if fields else None)


def on_device(X: Any, graph: Operator) -> Any:
    backend = graph.backend
    return SparseMatrix.of(X, backend, np.float32) if sp.issparse(X) else backend.xp.asarray(X)


def fingerprint(graph: Operator, X: Any) -> np.ndarray:
    """A few random sums for each run of nodes, and their scale. A hash would not bear rounding."""
    rng, parts = np.random.RandomState(0), []  # whose numbers no release of NumPy changes
    starts = np.arange(0, graph.shape[0], NODES_IN_A_SUM)
    for matrix in graph.tocsr(), X:
        rows = np.asarray(matrix @ rng.randn(matrix.shape[1], 4).astype(np.float32), np.float64)
        sums = np.add.reduceat(rows * rng.randn(*rows.shape), starts)
        scale = np.sqrt(np.add.reduceat((rows**2).mean(axis=1), starts))
        parts.append(np.column_stack([sums, scale]))
    return np.concatenate(parts)


def is_same(fitted: np.ndarray, given: np.ndarray) -> bool:
    """Whether two fingerprints are of the same graph and features, to about six digits."""
    return fitted.shape == given.shape and bool((abs(fitted - given) <= 3e-5 * given[:, -1:]).all())
