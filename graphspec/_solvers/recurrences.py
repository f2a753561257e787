"""Chebyshev recurrences, written once against the seam.

Each takes real coefficients and real columns in the caller's node order, and works in `dtype`.
M̃ is the matrix with its interval mapped to [−1, 1]; it is never formed.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._backend import Array, Engine, Floats, Step, block_for

Interval = tuple[float, float]

FEWEST_STORED = 8  # terms: with fewer, a small bank would read and write its bands too often
GRADIENT_TERMS = 4  # kept at once, so that a backward pass needs few blocks


class Disc(tuple[float, float]):
    """An interval as the diameter of a disc, on which the terms are powers M̃ᵏ and not Tₖ(M̃)."""


class _Recurrence(NamedTuple):
    """M̃ = a·M + b·I, and Tₖ₊₁ = ahead·M̃ Tₖ + behind·Tₖ₋₁."""

    a: float
    b: float
    ahead: float
    behind: float


def _recurrence(interval: Interval) -> _Recurrence:
    low, high = interval
    a, b = 2 / (high - low), -(high + low) / (high - low)
    if isinstance(interval, Disc):
        return _Recurrence(a, b, ahead=1.0, behind=0.0)
    return _Recurrence(a, b, ahead=2.0, behind=-1.0)


def stored_terms(bands: int, degree: int) -> int:
    """How many terms a bank keeps at once. With as many as bands, mixing costs little traffic."""
    return min(degree + 1, max(FEWEST_STORED, bands))


def clenshaw(engine: Engine, interval: Interval, c: Floats, signal: Array, dtype: Any) -> Array:
    """Σ cₖ Tₖ(M̃) x, by bₖ = 2M̃ bₖ₊₁ − bₖ₊₂ + cₖ x: one product a degree, and three blocks."""
    columns = signal.shape[1]
    width = engine.tile_width(columns, dtype, len(c) - 1)
    is_whole = width == columns
    x = engine.enter(signal, dtype) if is_whole else block_for(engine, signal[:, :width], dtype)
    newer, older = engine.empty(x.shape, dtype), engine.empty(x.shape, dtype)
    steps = _clenshaw_steps(interval, c, x, newer, older)
    if is_whole:
        engine.sweep(steps)
        spare = steps[-1].x if len(steps) > 1 else None  # a lone step's x may be the signal itself
        return engine.leave(steps[-1].out, spare)
    out = engine.empty(signal.shape, dtype)
    sweep_tiles(engine, steps, signal, out, inside=False)
    return out


def sweep_tiles(
    engine: Engine, steps: Sequence[Step], source: Array, out: Array, inside: bool
) -> None:
    """Take wide columns through steps on narrow blocks, from the first x to the last out.

    `source` and `out` may be the same. They are in the engine's node order if `inside`, and else in
    the caller's.
    """
    columns, width = source.shape[1], steps[0].x.shape[1]
    rows_in, rows_out = (None, None) if inside else (engine.order, engine.position)
    for first in range(0, columns, width):
        overlap = max(0, first + width - columns)  # the last tile repeats columns to be full
        engine.take(source[:, first - overlap : first + width], rows_in, steps[0].x)
        engine.sweep(steps)
        engine.take(steps[-1].out[:, overlap:], rows_out, out[:, first : first + width])


def _clenshaw_steps(
    interval: Interval, c: Floats, x: Array, newer: Array, older: Array
) -> list[Step]:
    """Each bₖ overwrites bₖ₊₂. The last step has M̃ for 2M̃, and so gives the sum itself."""
    degree = len(c) - 1
    a, b, ahead, behind = _recurrence(interval)
    steps = []
    for k in reversed(range(degree)):
        gain = ahead if k else 1.0
        if k == degree - 1:  # the first term is a multiple of x, so it is never stored
            steps.append(Step(older, x, x, gain * a * c[-1], gain * b * c[-1], 0.0, c[k]))
        elif k == degree - 2:
            steps.append(Step(older, newer, x, gain * a, gain * b, 0.0, c[k] + behind * c[-1]))
        else:
            steps.append(Step(older, newer, x, gain * a, gain * b, behind, c[k]))
        newer, older = older, newer
    return steps


def forward(interval: Interval, ks: range, ring: Sequence[Array]) -> list[Step]:
    """The steps to each Tₖ(M̃) x. It goes in ring[k mod its length], which is at least 2."""
    a, b, ahead, behind = _recurrence(interval)
    steps = []
    for k in ks:
        out, last, before = (ring[(k - back) % len(ring)] for back in range(3))
        if k == 1:
            steps.append(Step(out, last, None, a, b))
        elif before is out:
            steps.append(Step(out, last, None, ahead * a, ahead * b, behind))
        else:
            steps.append(Step(out, last, before, ahead * a, ahead * b, 0.0, behind))
    return steps


def terms(
    engine: Engine,
    interval: Interval,
    degree: int,
    signal: Array,
    dtype: Any,
    at_once: int,
    stack: Array = None,
) -> Iterator[tuple[slice, Array]]:
    """Stacks of Tₖ(M̃) x in the engine's order, with their range of k. Each overwrites the last."""
    stack = _stack(engine, at_once, signal, dtype) if stack is None else stack
    ring: Sequence[Array] = list(stack)
    engine.enter(signal, dtype, out=ring[0])
    for first in range(0, degree + 1, at_once):
        stop = min(degree + 1, first + at_once)
        if steps := forward(interval, range(max(1, first), stop), ring):
            engine.sweep(steps)
        yield slice(first, stop), stack[: stop - first]


def _stack(engine: Engine, count: int, signal: Array, dtype: Any) -> Array:
    return block_for(engine, engine.xp.broadcast_to(signal, (count, *signal.shape)), dtype)


def analyse(engine: Engine, interval: Interval, c: Floats, signal: Array, dtype: Any) -> Array:
    """yⱼ = Σₖ cⱼₖ Tₖ(M̃) x for every band j of a bank, from one recurrence."""
    bands, degree = len(c), c.shape[1] - 1
    # One block more lets each band move to the caller's order in the place of the one before it.
    spare = 0 if engine.order is None else 1
    out = _stack(engine, bands + spare, signal, dtype)
    # If the output has room for all the terms, they are mixed in place.
    if degree < len(out):
        at_once, room = degree + 1, out
    else:
        at_once, room = stored_terms(bands, degree), None
    for ks, stack in terms(engine, interval, degree, signal, dtype, at_once, room):
        engine.mix(c[:, ks], stack, out[spare:], add=ks.start > 0)
    if spare:
        for band in range(bands):
            engine.leave(out[band + 1], spare=out[band])
    return out[:bands, : len(signal)]


def synthesise(engine: Engine, interval: Interval, c: Floats, signals: Array, dtype: Any) -> Array:
    """The transpose of `analyse`: Clenshaw's recurrence, with Σⱼ cⱼₖ xⱼ in the place of cₖ x."""
    degree = c.shape[1] - 1
    a, b, ahead, behind = _recurrence(interval)
    bands = block_for(engine, signals, dtype)
    for signal, band in zip(signals, bands):
        engine.enter(signal, dtype, out=band)
    at_once = stored_terms(len(c), degree)
    mixed = engine.empty((at_once, *bands.shape[1:]), dtype)
    newer, older = engine.empty(bands.shape[1:], dtype), engine.empty(bands.shape[1:], dtype)
    engine.mix(c[:, -1:].T, bands, newer[None])
    for stop in range(degree, 0, -at_once):
        first = max(0, stop - at_once)
        engine.mix(c[:, first:stop].T, bands, mixed[: stop - first])
        steps = []
        for k in reversed(range(first, stop)):
            gain = ahead if k else 1.0
            back = behind if k < degree - 1 else 0.0  # the first step has no bₖ₊₂
            steps.append(Step(older, newer, mixed[k - first], gain * a, gain * b, back, 1.0))
            newer, older = older, newer
        engine.sweep(steps)
    return engine.leave(newer, spare=older)


def gradients(
    engine: Engine, interval: Interval, c: Floats, x: Array, dy: Array
) -> tuple[Array, Array]:
    """The gradients of `clenshaw` for x and for c, in a few blocks whatever the degree.

    M is symmetric, so one recurrence on dy gives both Σ cₖ Tₖ dy and each ⟨x, Tₖ dy⟩.
    """
    dx = engine.empty(x.shape, dy.dtype)
    x = engine.enter(x, dy.dtype)
    moments = []
    for ks, stack in terms(engine, interval, len(c) - 1, dy, dy.dtype, min(GRADIENT_TERMS, len(c))):
        engine.mix(c[None, ks], stack, dx[None], add=ks.start > 0)
        moments.append(engine.moments(stack, x))
    return engine.leave(dx), engine.xp.concatenate(moments)
