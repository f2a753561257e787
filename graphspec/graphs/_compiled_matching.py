"""The greedy pairing of nodes, compiled for large graphs."""

from numba import float64, int32, int64

from .._backend.cpu.jit import kernel, vector
from . import _matching

_GRAPH = vector(int64), vector(int32), vector(float64), vector(float64), vector(int64)
_RESULTS = (vector(dtype, writable=True) for dtype in (int64, int64, float64, int64, int64))

match = kernel(*_GRAPH, *_RESULTS)(_matching.match)
