"""The sweep kernel: threads claim the tasks of a `schedule`, and advance their rows."""

import functools
from typing import Any

from numba import int64, types, uint32

from .intrinsics import atomic_claim, atomic_increment, atomic_read
from .jit import compile_kernel, vector
from .rows import advance_rows, advance_slices

# Where the queue's two counters are, in bytes: on cache lines of their own.
CLAIMED, FINISHED = 0, 128
# A thread returns to Python this often, to answer Ctrl-C and to yield a contended CPU.
ROWS_AND_ENTRIES_PER_CALL, SPINS_PER_CALL = 10_000_000, 200_000


@functools.cache
def sweep_kernel(itemsize: int, lanes: int, count: int, sliced: bool, prefetching: bool) -> Any:
    """The function that each thread calls until it returns True."""

    def sweep(
        matrix: Any, slices: Any, blocks: Any, weights: Any, stride: int, last: int,
        levels: Any, tasks: Any, depth: int, queue: int,
    ) -> bool:  # fmt: skip
        if count == 1:
            stride = lanes * itemsize  # a constant, which saves a multiplication for each entry
        n_tickets = (len(blocks) + depth - 1) // depth * len(tasks)
        work = spins = 0
        while work < ROWS_AND_ENTRIES_PER_CALL and spins < SPINS_PER_CALL:
            ticket = atomic_read(queue + CLAIMED)
            if ticket >= n_tickets:
                return True
            round_, task = divmod(ticket, len(tasks))
            ready = atomic_read(queue + FINISHED) >= round_ * len(tasks) + tasks[task, 3]
            if not (ready and atomic_claim(queue + CLAIMED, ticket)):
                spins += 1
                continue

            low, high, slope = tasks[task, 0], tasks[task, 1], tasks[task, 2]
            low_slope, high_slope = slope * (low > 0), slope * (high < len(levels) - 1)
            n_steps = min(depth, len(blocks) - round_ * depth)
            for front in range(low, high + 2 * n_steps):
                for lag in range(n_steps):
                    level, k = front - lag, round_ * depth + lag
                    if not low + lag * low_slope <= level < high - lag * high_slope:
                        continue
                    step = (
                        blocks[k, 0], blocks[k, 1], blocks[k, 2], blocks[k, 3],
                        weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3],
                    )  # fmt: skip
                    start, stop = levels[level], levels[level + 1]
                    if sliced:
                        advance_slices(itemsize, matrix, slices, step, start, stop)
                    else:
                        advance_rows(
                            itemsize, lanes, count, prefetching, stride, last,
                            matrix, step, start, stop,
                        )  # fmt: skip
                    work += stop - start + matrix[0][stop] - matrix[0][start]
            atomic_increment(queue + FINISHED)
        return False

    real = types.float32 if itemsize == 4 else types.float64
    matrix = types.Tuple([vector(int64), vector(uint32), vector(real), vector(real)])
    slices = types.Tuple([vector(int64), vector(uint32), vector(real)])
    steps = int64[:, ::1], real[:, ::1], int64, int64
    schedule = vector(int64), int64[:, ::1], int64, int64
    return compile_kernel(
        sweep, (matrix, slices, *steps, *schedule), itemsize, lanes, count, sliced, prefetching
    )
