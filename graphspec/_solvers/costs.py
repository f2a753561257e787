"""A fixed model of what each method takes, in nanoseconds. Only the ratios matter.

The figures were fitted on two cores to the graphs of `benchmarks.stiff`.
"""

import math
from typing import NamedTuple

from .._backend import Matrix

CALL = 15e3  # Python's share of one operation on a block
ORDERING, PER_MULTIPLICATION = 60, 0.07  # for each entry of the matrix; in a factorisation
SPARSIFIED_STEPS = 30  # of conjugate gradients with an approximate factor


class Costs(NamedTuple):
    nodes: int
    entries: float
    columns: int
    start: float  # of loading the compiled kernels, where nothing else would have

    @classmethod
    def of(cls, matrix: Matrix, columns: int) -> "Costs":
        entries, policy = matrix.total_entries, matrix.policy
        return cls(
            matrix.n, entries, columns, policy.long_job / 10 * (entries < policy.large_graph)
        )

    def product(self) -> float:
        """A step in a long sweep, which keeps its data in the cache."""
        if self.start:
            return CALL + self.entries * self.columns
        return 0.22 * self.entries * (1 + self.columns / 4)

    def diagonal_step(self) -> float:
        """Of conjugate gradients."""
        return 8 * CALL + 1.3 * self.product() + 1.2 * self.nodes * self.columns

    def substitution(self, entries: float) -> float:
        """A solve with a factor of so many entries."""
        return 8 * CALL + (20 * self.nodes + 1.1 * entries) * (0.92 + self.columns / 12)

    def ordering(self) -> float:
        return self.start + ORDERING * self.entries

    def factorisation(self, entries: float, work: float) -> float:
        return 130 * self.nodes + 13 * entries + PER_MULTIPLICATION * work

    def sparsified_solve(self) -> float:
        return SPARSIFIED_STEPS * (self.diagonal_step() + self.substitution(1.2 * self.entries))

    def flat_factor(self) -> tuple[float, float]:
        """A guess at a flat graph's entries and work, before any order is found."""
        loops = max(self.nodes, self.entries - 3 * self.nodes) / 2
        density = min(1.0, loops / self.nodes) ** 3
        return 2 * density * loops * math.log2(
            self.nodes + 1
        ) + self.entries, 2.4 * density * loops**1.6

    def dense(self) -> float:
        """A whole eigenbasis."""
        return 1e6 + 100 * self.nodes**2 + 0.1 * float(self.nodes) ** 3
