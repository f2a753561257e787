"""From a user's features to a model's inputs, by rules that are fitted once and then kept."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .._errors import warn
from .._operators import Operator
from .._planning import Plan
from ..nn.sparse import SparseMatrix
from . import storage
from .features import Scaling, read_features
from .labels import as_array
from .tables import Column, Table, encode, encoded_names, is_no_accident

SCREENED = 64  # rows, which rule out most columns at once
NODES_IN_A_SUM = 64  # few enough that a change at one node shows above the rounding
SUMS = 4  # for each run of nodes, so that a change is unlikely to cancel in all
SAME_WITHIN = 3e-5  # of the sums' scale, which allows for rounding in float32
NO_FINGERPRINT = np.zeros(0)


class Encoder(NamedTuple):
    """Turns a table into numbers and scales them. Without features, it gives the identity."""

    columns: list[Column] | None  # if the features were a table
    scaling: Scaling | None  # if there were any
    kept: Array = None  # the columns of an array that count, if others held the labels

    @classmethod
    def fit(cls, X: Any, n: int, rule: str | None, power: int, labelled: Array) -> tuple[Self, Any]:
        """The encoder, and what it makes of X."""
        columns = kept = None
        if isinstance(X, Table) and X.columns:
            columns = list(map(Column.fit, X.names, X.columns))
            if all(column.levels == [] for column in columns):
                raise ValueError("X has only text that never repeats; leave the features out")
            X = read_features(encode(columns, X), n)
        elif isinstance(X, Table):
            X, kept = None, np.arange(0)
        elif X is not None:
            X = read_features(X, n)
            if len(copies := _only_at(X, labelled)):
                message = (
                    f"the columns {copies[:9].tolist()} of X hold the labels, and are left out"
                )
                warn(message)
                kept = np.delete(np.arange(X.shape[1]), copies)
                X = X[:, kept] if len(kept) else None
        if X is None:
            return cls(None, None, kept), sp.eye_array(n, format="csr")
        scaling = Scaling.fit(X, rule, power)
        return cls(columns, scaling, kept), scaling.apply(X)

    @property
    def takes_features(self) -> bool:
        return self.scaling is not None or self.kept is not None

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
        X = read_features(X, n)
        if self.kept is not None:
            if X.shape[1] <= self.kept[-1]:
                raise ValueError(f"X has only {X.shape[1]} columns, and had more when fitting")
            X = X[:, self.kept]
        scaled = self.scaling.apply(X)
        if len(far := self.scaling.out_of_reach(X)):
            warn(
                f"the column {self._name_of(far[0])!r} is far outside its fitted values at many "
                "nodes. Give it in the same units as then, and dates as dates"
            )
        return scaled

    def _name_of(self, place: int) -> str | int:
        """The user's column that this encoded one came from."""
        if not self.columns:
            return int(place if self.kept is None else self.kept[place])
        return encoded_names(self.columns)[place]

    def describe(self) -> tuple[dict[str, Any], storage.Arrays]:
        arrays = storage.nest({"scaling": self.scaling._asdict()}) if self.scaling else {}
        if self.kept is not None:
            arrays["kept"] = self.kept
        return {"columns": self.columns and [column._asdict() for column in self.columns]}, arrays

    @classmethod
    def rebuild(cls, header: dict[str, Any], arrays: storage.Arrays) -> Self:
        columns = header["columns"] and [Column(**column) for column in header["columns"]]
        # Indexing by () takes a scalar out of its array, and leaves other arrays as they are.
        fields = {name: value[()] for name, value in storage.part(arrays, "scaling").items()}
        return cls(columns, Scaling(**fields) if fields else None, arrays.get("kept"))


def _only_at(X: Any, nodes: Array) -> Array:
    """The columns that differ only at the labelled nodes, too often for an accident."""
    n, width = X.shape
    others = np.delete(np.arange(n), nodes)
    if not len(others):
        return np.arange(0)
    first = _dense(X[others[:1]])
    suspects = np.flatnonzero((_dense(X[others[:SCREENED]]) == first).all(axis=0))
    rest = X[:, suspects][others]
    suspects = suspects[_dense(rest.min(axis=0)).ravel() == _dense(rest.max(axis=0)).ravel()]
    at_labels = X[:, suspects][nodes]
    is_zero = first[0, suspects] == 0
    differing = np.ravel((at_labels != 0).sum(axis=0))
    differing[~is_zero] = (_dense(at_labels[:, ~is_zero]) != first[0, suspects[~is_zero]]).sum(0)
    return suspects[is_no_accident(differing, len(nodes), n, width)]


def _dense(X: Any) -> Array:
    return X.toarray() if sp.issparse(X) else X


def placed(graph: Operator, X: Any) -> tuple[Operator, Plan]:
    """The graph where a network with these inputs is to be trained, and a plan that says where."""
    is_small = graph.entries + X.size <= graph.backend.policy.small_training
    if not (is_small and graph.may_hand_over):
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
