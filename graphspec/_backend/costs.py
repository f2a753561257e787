"""A fixed model of what each operation takes, in seconds. Only the ratios decide anything.

It never reads a clock, so the same call always makes the same choice.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .policy import Policy
from .rates import NANOSECOND, Rates
from .seam import Matrix

SCIPY_CALLS = 15  # what it takes to hand a matrix to one of its graph routines
PYTHON_SEARCH = 100 * NANOSECOND  # for each entry
SERIAL = 1.5  # times as long: a substitution on one thread, with its columns in no helpful order
UNTHREADED_BAND = 64  # LAPACK factorises a wider one by blocks, which BLAS shares among threads


class FactorSize(NamedTuple):
    entries: float
    work: float  # the multiplications that it takes to compute


class Costs(NamedTuple):
    """Of operations on one matrix, with blocks of so many columns."""

    rates: Rates
    policy: Policy
    nodes: int
    entries: float
    columns: int

    @classmethod
    def of(cls, matrix: Matrix, columns: int) -> Costs:
        backend = matrix.backend
        kind: type[Costs] = backend.costs or cls
        return kind(backend.rates, matrix.policy, matrix.n, matrix.total_entries, columns)

    def on_host(self) -> Costs:
        return Costs(Rates(), *self[1:])

    def round_trip(self) -> float:
        """Of a float64 block, from the device to the host and back."""
        rates = self.rates
        return rates.wait + 4 * rates.call + 16 * rates.transferred_byte * self.nodes * self.columns

    def with_columns(self, columns: int) -> Costs:
        return self._replace(columns=columns)

    def loading(self) -> float:
        """The price of loading the compiled kernels, which a large graph loads anyway.

        A job on a small graph pays in full. On others, many calls are taken to share it.
        """
        policy = self.policy
        if self.nodes <= policy.small_graph:
            return policy.small_graphs_job * policy.long_job * NANOSECOND
        return policy.long_job / 10 * NANOSECOND if self.entries < policy.large_graph else 0.0

    def is_compiled(self, steps: float) -> bool:
        """Whether a recurrence of so many steps gets the compiled kernels."""
        least = self.policy.least_job_to_compile(self.nodes, self.entries)
        return self.entries * self.columns * steps >= least

    def product(self, steps: float = 1) -> float:
        """One step of a recurrence of so many. SciPy takes a short one on a small graph."""
        rates = self.rates
        if not self.is_compiled(steps):
            return rates.call + rates.scipy_entry * self.entries * self.columns
        loading = self.loading() / max(1, steps) if self.nodes <= self.policy.small_graph else 0.0
        by_entry = rates.entry + rates.entry_by_column * self.columns
        return loading + rates.call / 3 + self.entries * by_entry

    def passes(self, count: float) -> float:
        """So many sums or inner products of blocks."""
        return count * (self.rates.call + self.rates.number * self.nodes * self.columns)

    def mixing(self, bands: int) -> float:
        """Adding one term of a recurrence to each band of a bank. One band needs no such pass."""
        if bands == 1:
            return 0.0
        return self.passes(1) + 0.7 * self.rates.multiplication * self.nodes * self.columns * bands

    def cg_step(self) -> float:
        """A product on its own has to fetch the matrix, and takes twice as long as in a sweep."""
        steps = 1 if self.nodes <= self.policy.small_graph else self.policy.usual_steps
        return 2 * self.product(steps) + self.passes(5)

    def substitution(self, entries: float) -> float:
        """A solve with a factor of so many entries. Nine columns take twice as long as one."""
        rates = self.rates
        one_column = rates.substitution_node * self.nodes + rates.substitution_entry * entries
        return 8 * rates.call + one_column * (7 + self.columns) / 8

    def searching(self) -> float:
        """For the components. Python searches a tiny graph before SciPy would have begun."""
        starting = min(SCIPY_CALLS * self.rates.call, PYTHON_SEARCH * self.entries)
        return starting + self.rates.searching * self.entries

    def ordering(self) -> float:
        """Finding an order of elimination."""
        return self.loading() + self.rates.ordering * self.entries

    def dissecting(self) -> float:
        """Finding one by nested dissection."""
        return self.rates.dissecting * self.entries

    def factorisation(self, size: FactorSize) -> float:
        rates = self.rates
        assembly = rates.factor_node * self.nodes + rates.factor_entry * size.entries
        return assembly + rates.factor_multiplication * size.work

    def flat_factor(self) -> FactorSize:
        """A guess before any order is found. It is about right for road maps and meshes."""
        cycles = max(self.nodes, self.entries - 3 * self.nodes) / 2
        density = min(1.0, cycles / self.nodes) ** 3
        fill = 2 * density * cycles * math.log2(self.nodes + 1)
        return FactorSize(self.entries + fill, 2.4 * density * cycles**1.6)

    def solid_factor(self) -> FactorSize:
        """The same for a graph that fills three dimensions, in a minimum-degree order."""
        return FactorSize(8 * self.nodes ** (4 / 3), 4 * float(self.nodes) ** 2)

    def factor_within(self, width: int) -> FactorSize:
        """A guess for a small graph that fits in a band so wide.

        The factor ends in a dense block about as wide as that, unless the graph is nearly a tree.
        """
        cycles = max(0.0, self.entries - 3 * self.nodes) / 2
        block = min(width, cycles / 3)
        sparse_part = self.entries + min(cycles, self.nodes) * math.log2(1 + block)
        return FactorSize(sparse_part + 0.6 * block**2, block**3 / 5)

    def band_factorisation(self, width: int) -> float:
        """By LAPACK, with the solve that bounds its rounding."""
        rates = self.rates
        by_entry = rates.band_entry + rates.multiplication * width / 3
        bounding = 6 * rates.call + self.with_columns(1).band_solve(width)
        waking = rates.waking_blas if width > UNTHREADED_BAND else 0.0
        return by_entry * self._band_entries(width) + bounding + waking

    def band_solve(self, width: int) -> float:
        """LAPACK takes the columns one at a time."""
        rates = self.rates
        by_rows = rates.band_substitution_node * self.nodes
        by_entries = rates.band_substitution_entry * self._band_entries(width)
        return rates.call + (by_rows + by_entries) * self.columns

    def _band_entries(self, width: int) -> float:
        return width * (self.nodes - width / 2)

    def superlu_ordering(self, longest_row: int) -> float:
        """Its search reads a hub's row again for each of the hub's neighbours."""
        by_entry = 2 * self.rates.ordering + self.rates.superlu_hub * longest_row
        return 20 * self.rates.call + by_entry * self.entries

    def superlu_factorisation(self, size: FactorSize) -> float:
        """In an order that is known."""
        rates = self.rates
        assembly = rates.superlu_node * self.nodes + rates.superlu_entry * size.entries
        return 20 * rates.call + assembly + rates.superlu_multiplication * size.work

    def superlu_solve(self, entries: float) -> float:
        """Each column after the first takes half as long."""
        rates = self.rates
        one_column = rates.substitution_node * self.nodes + rates.substitution_entry * entries
        return rates.call + SERIAL * one_column * (1 + self.columns) / 2

    def eigh(self, rows: float) -> float:
        """All the eigenpairs of a dense matrix, with the passes over them that follow."""
        return self.rates.eigh_entry * rows**2 + self.rates.multiplication * float(rows) ** 3

    def projection(self, vectors: float) -> float:
        """A block onto so many dense vectors, and back. The vectors are read twice."""
        by_vector = 2 * self.rates.number + 2 * self.rates.multiplication * self.columns
        return self.nodes * vectors * by_vector

    def sampling(self, points: float) -> float:
        """A response at so many points, and their cosine transform."""
        return 6 * self.rates.call + self.rates.sample * points
