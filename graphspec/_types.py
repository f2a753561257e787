"""The kinds of argument that public functions take."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


class _Sparse(Protocol):  # SciPy's or CuPy's
    def tocsr(self) -> Any: ...


class _NetworkXGraph(Protocol):
    def is_multigraph(self) -> bool: ...


class _PyGSPGraph(Protocol):
    def is_connected(self) -> bool: ...


class _GeometricData(Protocol):
    def is_undirected(self) -> bool: ...


MatrixLike: TypeAlias = ArrayLike | _Sparse
GraphLike: TypeAlias = MatrixLike | _NetworkXGraph | _PyGSPGraph | _GeometricData
LabelsLike: TypeAlias = ArrayLike | Sequence[object] | Mapping[Any, object]
Rng: TypeAlias = np.random.Generator | int | None
# Results follow the input. A full union would make callers check the kind of every one.
DeviceArray: TypeAlias = np.ndarray | Any  # NumPy's or CuPy's
DenseOrSparse: TypeAlias = np.ndarray | Any
