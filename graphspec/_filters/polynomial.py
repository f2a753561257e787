"""Applying a Chebyshev series to dense signals, and to sparse ones only where they can reach."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Csr, Engine, Floats, Matrix, Step, from_gpu
from .._backend.threads import loading_kernels
from .._operators.linear_map import LinearMap
from .._operators.signals import Space
from .._progress import Progress
from .._solvers import recurrences
from .series import Interval

STEPS_AT_ONCE, LONG_RUN = 256, 1e9  # the second is in entries × columns × steps


class Polynomial(LinearMap):
    """The table holds each band's coefficients on the interval."""

    def __init__(self, matrix: Matrix, interval: Interval, space: Space, *rest: Any) -> None:
        super().__init__(space, *rest)
        self._matrix, self._interval = matrix, interval

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        degree, width = table.shape[1] - 1, columns.shape[-1]
        engine = self._matrix.engine(width, degree, repeatable=False)
        if degree <= STEPS_AT_ONCE or self._matrix.entries * width * degree < LONG_RUN:
            return self._recur(engine, table, columns, dtype, backward)
        with Progress("filtering") as bar:
            return self._recur(
                _Watched(engine, bar, width * degree), table, columns, dtype, backward
            )

    def _recur(
        self, engine: Engine, table: Floats, columns: Array, dtype: Any, backward: bool
    ) -> Array:
        interval, degree = self._interval, table.shape[1] - 1
        if degree == 0:  # the interval may have no width; with a weight of 0 any will do
            table, interval = np.pad(table, [(0, 0), (0, 1)]), (0.0, 1.0)
        if len(table) > 1:
            recurrence = recurrences.synthesise if backward else recurrences.analyse
            return recurrence(engine, interval, table, columns, dtype)
        if backward:
            return recurrences.clenshaw(engine, interval, table[0], columns[0], dtype)
        return recurrences.clenshaw(engine, interval, table[0], columns, dtype)[None]

    def _sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        """A polynomial of degree K sees only the K-hop ball around a column's entries.

        The balls are laid side by side as one graph, on which all the columns are one dense signal.
        """
        matrix, policy, degree = self._matrix, self._matrix.policy, self._table.shape[1] - 1
        if matrix.entries * x.shape[1] * degree < policy.long_job / 10:
            return
        if (
            x.nnz * min(degree + 1, 10) > policy.ball_share * matrix.n * x.shape[1]
        ):  # a count matrix
            return
        off, done = [*map(from_gpu, matrix.off)], 0
        starts, seeds = x.indptr.astype(np.int64), x.indices.astype(np.int64)
        with loading_kernels():
            from .._backend.cpu.balls import balls
        while done < x.shape[1]:
            bounds, nodes, *union = balls(*off, starts[done:], seeds, degree, policy.ball_budget)
            taken = len(bounds) - 1
            own, signal = starts[done : done + taken + 1], np.zeros(len(nodes), x.dtype)
            places = np.arange(own[0], own[-1]) + np.repeat(bounds[:-1] - own[:-1], np.diff(own))
            signal[places] = x.data[own[0] : own[-1]]
            bands = (self._within(view, nodes, union) @ signal).reshape(len(self._table), -1)
            pieces = [
                sp.csc_array((band, nodes, bounds), (matrix.n, taken), copy=True) for band in bands
            ]
            for piece in pieces:
                piece.eliminate_zeros()
            yield pieces
            done += taken
            if len(nodes) > policy.ball_share * matrix.n * taken:
                return

    def _within(self, view: LinearMap, nodes: Array, off: list[Array]) -> LinearMap:
        backend = self._matrix.backend
        with backend.active():
            nodes, *off = map(backend.xp.asarray, (nodes, *off))
            matrix = backend.matrix(self._matrix.diagonal[nodes], Csr(*off))
            matrix.work_so_far = -math.inf  # it is used once, so no node order can pay
            space = Space.of(matrix, view._space.coordinates.map(lambda values: values[nodes]))
        rest = view._table, view._is_bank, view._single, view._backward
        return Polynomial(matrix, self._interval, space, *rest)


class _Watched(Engine):
    """An engine that shows how far it has come, of so many steps times columns."""

    def __init__(self, engine: Engine, bar: Progress, total: int) -> None:
        shared = "xp", "order", "position", "empty", "take", "mix", "tile_width"
        vars(self).update({name: getattr(engine, name) for name in shared})
        self._engine, self._bar, self._total, self._done = engine, bar, total, 0

    def step(self, step: Step) -> None:
        self.sweep([step])

    def sweep(self, steps: Sequence[Step]) -> None:
        for start in range(0, len(steps), STEPS_AT_ONCE):
            self._engine.sweep(run := steps[start : start + STEPS_AT_ONCE])
            self._done += len(run) * run[0].out.shape[1]
            self._bar.show(self._done / self._total)
