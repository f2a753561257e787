"""Applying a table of Chebyshev coefficients to dense columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backend import Array, Engine, Floats, Matrix, Step, WrappedEngine
from ..._progress import Progress
from ..._solvers import recurrences
from ..series import Interval

STEPS_AT_ONCE = 256  # between two looks at the progress bar
LONG_RUN = 1e9  # entries × columns × steps: about a second, and so worth a bar


def apply_series(
    matrix: Matrix,
    interval: Interval,
    table: Floats,
    columns: Array,
    dtype: Any,
    backward: bool,
    calls: int = 1,
) -> Array:
    """As `Form.apply`, for a filter that expects so many `calls`."""
    degree, width = table.shape[1] - 1, columns.shape[-1]
    engine = matrix.engine(width, degree, repeatable=False, calls=calls)
    if degree <= STEPS_AT_ONCE or matrix.entries * width * degree < LONG_RUN:
        return _recur(engine, interval, table, columns, dtype, backward)
    with Progress("filtering") as bar:
        watched = _Watched(engine, bar, width * degree)
        return _recur(watched, interval, table, columns, dtype, backward)


def _recur(
    engine: Engine, interval: Interval, table: Floats, columns: Array, dtype: Any, backward: bool
) -> Array:
    if table.shape[1] == 1:  # the interval may have no width; with a weight of 0 any will do
        table, interval = np.pad(table, [(0, 0), (0, 1)]), (0.0, 1.0)
    if len(table) > 1:
        recurrence = recurrences.synthesise if backward else recurrences.analyse
        return recurrence(engine, interval, table, columns, dtype)
    if backward:
        return recurrences.clenshaw(engine, interval, table[0], columns[0], dtype)
    return recurrences.clenshaw(engine, interval, table[0], columns, dtype)[None]


class _Watched(WrappedEngine):
    """An engine that shows how far it has come, of so many steps times columns."""

    def __init__(self, engine: Engine, bar: Progress, total: int) -> None:
        super().__init__(engine)
        self._bar = bar
        self._total = total
        self._done = 0

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        return self._local.tile_width(columns, dtype, steps)

    def step(self, step: Step) -> None:
        self.sweep([step])

    def sweep(self, steps: Sequence[Step]) -> None:
        for start in range(0, len(steps), STEPS_AT_ONCE):
            run = steps[start : start + STEPS_AT_ONCE]
            self._local.sweep(run)
            self._done += len(run) * run[0].out.shape[1]
            self._bar.show(self._done / self._total)
