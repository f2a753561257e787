"""From a user's features to a model's inputs, by rules that are fitted once and then kept."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._operators import Operator
from .._planning import Plan
from ..nn.sparse import SparseMatrix
from . import storage
from .features import Scaling, read_features
from .labels import as_array
from .tables import Column, Table, encode

NODES_IN_A_SUM = 64  # few enough that a change at one node shows above the rounding
SUMS = 4  # for each run of nodes, so that a change is unlikely to cancel in all
SAME_WITHIN = 3e-5  # of the sums' scale, which allows for rounding in float32
NO_FINGERPRINT = np.zeros(0)


class Encoder(NamedTuple):
    """Turns a table into numbers and scales them. Without features, it gives the identity."""

    columns: list[Column] | None  # if the features were a table
    scaling: Scaling | None  # if there were any

    @classmethod
    def fit(cls, X: Any, n: int, rule: str | None, power: int) -> tuple[Self, Any]:
        """The encoder, and what it makes of X."""
        if X is None:
            return cls(None, None), sp.eye_array(n, format="csr")
        columns = None
        if isinstance(X, Table):
            # Before Python 3.12 a comprehension has a frame, which would misplace the warnings.
            columns = list(map(Column.fit, X.names, X.columns))
            if not columns:
                raise ValueError("X has no columns but the labels; leave the features out")
            if all(column.levels == [] for column in columns):
                raise ValueError("X has only text that never repeats; leave the features out")
            X = encode(columns, X)
        X = read_features(X, n)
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
            values = Table.of(dict(enumerate(X.T))).columns
            names = [column.name for column in self.columns]
            X = encode(self.columns, Table(names, values))
        return self.scaling.apply(read_features(X, n))

    def describe(self) -> tuple[dict[str, Any], storage.Arrays]:
        arrays = storage.nest({"scaling": self.scaling._asdict()}) if self.scaling else {}
        return {"columns": self.columns and [column._asdict() for column in self.columns]}, arrays

    @classmethod
    def rebuild(cls, header: dict[str, Any], arrays: storage.Arrays) -> Self:
        columns = header["columns"] and [Column(**column) for column in header["columns"]]
        # Indexing by () takes a scalar out of its array, and leaves other arrays as they are.
        fields = {name: value[()] for name, value in storage.part(arrays, "scaling").items()}
        return cls(columns, Scaling(**fields) if fields else None)


def placed(graph: Operator, X: Any) -> tuple[Operator, Plan]:
    """The graph where a network with these inputs is to be trained, and a plan that says where."""
    policy = graph.backend.policy
    is_small = graph.entries + X.size <= policy.small_training
    if graph.device == "cpu" or not (is_small and policy.hands_over):
        return graph, Plan("training", graph.device)
    rival = "training", "so small a network would spend its time on launches"
    plan = Plan("on the host", graph.device, rivals=(rival,), parts=(Plan("training", "cpu"),))
    return graph.on_host(), plan


def on_device(X: Any, graph: Operator) -> Any:
    backend = graph.backend
    return SparseMatrix.of(X, backend, np.float32) if sp.issparse(X) else backend.xp.asarray(X)


def fingerprint(graph: Operator, X: Any) -> np.ndarray:
    """A few random sums for each run of nodes, and their scale. A hash would not bear rounding."""
    rng = np.random.RandomState(0)  # whose numbers no release of NumPy changes
    parts = []
    starts = np.arange(0, graph.shape[0], NODES_IN_A_SUM)
    for matrix in graph.tocsr(), X:
        probes = rng.randn(matrix.shape[1], SUMS).astype(np.float32)
        rows = np.asarray(matrix @ probes, np.float64)
        sums = np.add.reduceat(rows * rng.randn(*rows.shape), starts)
        scale = np.sqrt(np.add.reduceat((rows**2).mean(axis=1), starts))
        parts.append(np.column_stack([sums, scale]))
    return np.concatenate(parts)


def is_same(fitted: np.ndarray, given: np.ndarray) -> bool:
    """Whether two fingerprints are of the same graph and features, to about six digits."""
    if fitted.shape != given.shape:
        return False
    scale = given[:, -1:]
    return bool((abs(fitted - given) <= SAME_WITHIN * scale).all())
