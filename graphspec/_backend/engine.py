"""An engine: a matrix laid out for a job, and the arithmetic on that job's blocks.

A *block* is a row-major (nodes, columns) array in the engine's own node order.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Floats

# Engines sum a longer row in pieces, and add the pieces in float64. A running float32 sum over a
# hub's million neighbours would be off by a percent.
PIECE = 64
MIXED_AT_ONCE = 1 << 25  # numbers: this bounds the temporaries of `mix`
# The scalars of conjugate gradients. FLAT is positive once a direction has shown no curvature.
RECORD = LAST_RZ, NOISE, LONGEST_STEP, FLAT = range(4)


class Step(NamedTuple):
    """out ← a·(M @ x) + b·x + c·out + d·z, where `out` is not `x`.

    `out` is not read when c is 0, so it may be uninitialised.
    """

    out: Array
    x: Array
    z: Array = None
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0


class Engine(ABC):
    """A matrix laid out for computing. It must supply `step`; the rest only make it faster."""

    xp: Any = np
    order: Array = None  # the caller's node at each row of a block; None if the orders agree
    position: Array = None  # the inverse of `order`

    @abstractmethod
    def step(self, step: Step) -> None: ...

    def sweep(self, steps: Sequence[Step]) -> None:
        """Run steps in turn. An engine may interleave them if the result is the same."""
        for step in steps:
            self.step(step)

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        """How many of these columns to take through so many steps at once: all, or at most half."""
        return columns

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        """The inner product of each column of u with that of v, left on the device.

        `rows` weights them. It has one column, or as many as they have.
        """
        return (u * v if rows is None else u * rows * v).sum(axis=0)

    def combine(self, out: Array, x: Array, a: Any, c: Any = 1.0, rows: Array = None) -> None:
        """out ← a·rows·x + c·out, where a and c are numbers, or arrays of one for each column.

        x may be `out`, or have one row. `out` is not read when c is the number 0.
        """
        term = a * x if rows is None else a * x * rows
        is_number = isinstance(c, float)
        if is_number and c == 0:
            out[...] = term
            return
        if not (is_number and c == 1):
            out *= c
        out += term

    # A step of conjugate gradients. Its scalars are in a `record`, with the rows named above.

    def partial_dots(self, u: Array, v: Array, rows: Array = None) -> Array:
        """Rows that sum to `dot`. The two functions below add them up for themselves."""
        return self.dot(u, v, rows)[None]

    def total(self, partial: Array) -> Array:
        return partial[0]

    def turn(self, p: Array, z: Array, rows: Array, rz: Array, record: Array) -> None:
        """p ← rows·z + (rᵀz / last rᵀz) p."""
        self.combine(p, z, 1.0, self._ratio(rz[0], record[LAST_RZ]), rows)

    def descend(
        self, y: Array, r: Array, p: Array, Kp: Array, rz: Array, pKp: Array, record: Array
    ) -> None:
        """y += αp and r −= αKp, for α = rᵀz / pᵀKp. A column at the level of its noise stays."""
        record[LAST_RZ] = self.xp.where(rz[0] > record[NOISE], rz[0], 0.0)
        alpha = self._ratio(record[LAST_RZ], pKp[0])
        record[LONGEST_STEP] = self.xp.maximum(record[LONGEST_STEP], alpha)
        record[FLAT] += ~((pKp[0] > 0) | (rz[0] <= record[NOISE]))
        self.combine(y, p, alpha)
        self.combine(r, Kp, -alpha)

    def _ratio(self, top: Array, bottom: Array) -> Array:
        """0 for a column that has already converged exactly."""
        return self.xp.where(bottom > 0, top, 0.0) / self.xp.where(bottom > 0, bottom, 1.0)

    def moments(self, stack: Array, block: Array) -> Array:
        """The inner product of a whole block with each block of a stack."""
        return stack.reshape(len(stack), -1) @ block.reshape(-1)

    def inner(self, u: Array, v: Array) -> Array:
        """uᵀv."""
        return u.T @ v

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        """out[i] ← source[rows[i]], cast to the dtype of `out`. Rows of None are all, in order."""
        out[...] = source if rows is None else source[rows]

    def enter(self, signal: Array, dtype: Any, out: Array = None) -> Array:
        """A signal as a block. Without `out` this may be the signal itself: do not write to it."""
        if out is None:
            if self.order is None and signal.dtype == dtype:
                return signal
            out = block_for(self, signal, dtype)
        self.take(signal, self.order, out)
        return out

    def leave(self, block: Array, spare: Array = None) -> Array:
        """A block in the caller's order: the block itself, or `spare` overwritten."""
        if self.order is None:
            return block
        shape = len(self.position), block.shape[1]
        out = self.empty(shape, block.dtype) if spare is None else spare[: shape[0]]
        self.take(block, self.position, out)
        return out

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        """targets[i] ← Σⱼ weights[i, j]·sources[j] over stacks of blocks, or += with `add`.

        The stacks may share blocks.
        """
        on_device = self.xp.asarray(weights, dtype=sources.dtype)
        sources, targets = sources.reshape(len(sources), -1), targets.reshape(len(targets), -1)
        size = max(1, MIXED_AT_ONCE // (len(sources) + len(targets)))
        for start in range(0, sources.shape[1], size):
            mixed = on_device @ sources[:, start : start + size]
            if add:
                mixed += targets[:, start : start + size]
            targets[:, start : start + size] = mixed


class WrappedEngine(Engine):
    """A base for an engine with steps of its own, on the blocks of another."""

    def __init__(self, local: Engine) -> None:
        self._local = local
        self.xp = local.xp
        self.order = local.order
        self.position = local.position

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self._local.empty(shape, dtype)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        self._local.take(source, rows, out)

    def combine(self, out: Array, x: Array, a: Any, c: Any = 1.0, rows: Array = None) -> None:
        self._local.combine(out, x, a, c, rows)

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        self._local.mix(weights, sources, targets, add)


class InCallersOrder(WrappedEngine):
    """An engine's arithmetic, on signals that never enter it. It takes no steps."""

    def __init__(self, local: Engine) -> None:
        super().__init__(local)
        self.order = self.position = None

    def step(self, step: Step) -> None:
        raise TypeError("the matrix is in another order")

    def inner(self, u: Array, v: Array) -> Array:
        return self._local.inner(u, v)


def block_for(engine: Engine, signal: Array, dtype: Any) -> Array:
    """Room for a signal, or a stack of them. An engine's order may have rows of its own."""
    rows = signal.shape[-2] if engine.order is None else len(engine.order)
    return engine.empty((*signal.shape[:-2], rows, signal.shape[-1]), dtype)
