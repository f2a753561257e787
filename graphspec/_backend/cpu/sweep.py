"""The sweep kernel: threads claim the tasks of a `schedule`, and advance their rows.

Each thread has a queue with the same rows in every round, so they stay in its cache. When that is
empty for the phase, it takes from the others. So any one thread can finish the sweep alone.
"""

from typing import Any

from numba import int64, types, uint32

from ..machine import LINE
from .intrinsics import atomic_claim, atomic_increment, atomic_read, prefetch
from .jit import compile_kernel, once, vector
from .rows import STREAMS, advance_rows, advance_slices

# The counters are of finished tasks, and then of those claimed from each queue. They are this many
# bytes apart, so that none shares a cache line.
APART = 128
# A thread returns to Python this often, to answer Ctrl-C and to yield a contended CPU.
ROWS_AND_ENTRIES_PER_CALL, SPINS_PER_CALL = 10_000_000, 200_000


@once
def sweep_kernel(itemsize: int, lanes: int, count: int, sliced: bool, prefetching: int) -> Any:
    """The function that each thread calls until it returns True."""

    def sweep(
        matrix: Any, slices: Any, blocks: Any, weights: Any, stride: int, last: int,
        levels: Any, tasks: Any, depth: int, strips: Any, counters: int, home: int,
    ) -> bool:  # fmt: skip
        if count == 1:
            stride = lanes * itemsize  # a constant, which saves a multiplication for each entry
        phases, team, each = tasks.shape[:3]
        work, spins, seen, emptied = 0, 0, -1, 0
        while work < ROWS_AND_ENTRIES_PER_CALL and spins < SPINS_PER_CALL:
            phase = atomic_read(counters) // (team * each)
            round_, growing = divmod(phase, phases)
            if round_ * depth >= len(blocks):
                return True
            if phase > seen:
                seen, emptied = phase, 0
                if sliced and prefetching == STREAMS and len(matrix[1]) > levels[-1] * team:
                    # This thread will read nearly all of x, which other cores wrote. In order,
                    # that is quicker than waiting for each line.
                    for at in range(0, levels[-1] * itemsize, LINE):
                        prefetch(blocks[round_ * depth, 1] + at)
            if emptied == team:
                spins += 1
                continue
            queue = (home + emptied) % team
            claimed = counters + APART * (1 + queue)
            ticket = atomic_read(claimed)
            if ticket >= (phase + 1) * each:
                emptied += 1
                continue
            if not atomic_claim(claimed, ticket):
                continue

            task, slope = ticket % each, 1 - 2 * growing
            low, high = tasks[growing, queue, task, 0], tasks[growing, queue, task, 1]
            low_slope, high_slope = slope * (low > 0), slope * (high < len(levels) - 1)
            n_steps = min(depth, len(blocks) - round_ * depth)
            for strip in range(len(strips) - 1):
                for front in range(low, high + 2 * n_steps):
                    for lag in range(n_steps):
                        level, k = front - lag, round_ * depth + lag
                        if not low + lag * low_slope <= level < high - lag * high_slope:
                            continue
                        step = (
                            blocks[k, 0], blocks[k, 1], blocks[k, 2], blocks[k, 3],
                            weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3],
                        )  # fmt: skip
                        start, stop = strips[strip, lag, level], strips[strip + 1, lag, level]
                        if sliced:
                            advance_slices(itemsize, prefetching, matrix, slices, step, start, stop)
                        else:
                            advance_rows(
                                itemsize, lanes, count, prefetching, stride, last,
                                matrix, step, start, stop,
                            )  # fmt: skip
                        work += stop - start + matrix[0][stop] - matrix[0][start]
            atomic_increment(counters)
        return False

    real = types.float32 if itemsize == 4 else types.float64
    matrix = types.Tuple([vector(int64), vector(uint32), vector(real), vector(real)])
    slices = types.Tuple([vector(int64), vector(uint32), vector(real)])
    steps = int64[:, ::1], real[:, ::1], int64, int64
    schedule = vector(int64), int64[:, :, :, ::1], int64, int64[:, :, :], int64, int64
    return compile_kernel(
        sweep, (matrix, slices, *steps, *schedule), itemsize, lanes, count, sliced, prefetching
    )
