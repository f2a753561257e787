"""The search for an order of elimination, which shows what an exact factor would cost."""

from __future__ import annotations

import functools
import importlib.util
import operator
from typing import TYPE_CHECKING, NamedTuple

from ..._backend import Matrix
from ..._backend.costs import Costs, FactorSize
from ..._backend.threads import loading_kernels
from ..._errors import Refusal
from ..._planning import Stages
from .band_order import Band
from .pattern import Pattern

if TYPE_CHECKING:
    from .elimination import Elimination

MEMORY_SHARE = 0.25  # the most for the factors of one filter or solver
BYTES_PER_ENTRY = 9  # a value, and its share of the row numbers
NARROWEST_LEVEL = 64  # nodes: a breadth-first search joins narrower levels together
# Most graphs that are not flat fill in. A search there must be a small share of a rival's time.
UNPROMISING = 45
# After a search has failed, the next is worth making only for a budget this much larger.
RETRY = 4
# On a solid graph, nested dissection leaves about these shares of minimum degree's factor.
DISSECTED = FactorSize(0.55, 0.25)
SOLID = 4  # times the nodes: the most that a level's width can be, to the power 3/2
SOLID_WORK = 100  # times n^(3/2). On a flat graph a factor takes about a tenth of that.
FEWEST_FOR_REGIONS = 20_000  # nodes: fewer are ordered before a second thread is of use


class Use(NamedTuple):
    """What is to be done with factors in one order."""

    costs: Costs
    factorisations: float
    solves: float  # in all
    other_seconds: float = 0.0

    def seconds(self, size: FactorSize) -> float:
        factoring = self.factorisations * self.costs.factorisation(size)
        return factoring + self.solves * self.costs.substitution(size.entries) + self.other_seconds

    def affordable(self, budget: float) -> FactorSize:
        """Limits such that a factor which passes either would take longer than the budget."""
        base = self.seconds(FactorSize(0, 0))
        unit = 1e9  # large enough that the difference keeps its digits
        per_entry = (self.seconds(FactorSize(unit, 0)) - base) / unit
        per_multiplication = (self.seconds(FactorSize(0, unit)) - base) / unit
        return FactorSize(budget / per_entry, budget / per_multiplication)


class Orders:
    """What is known of the factors of one pattern. It only learns, so threads may share it."""

    def __init__(self, matrix: Matrix, has_one_mask: bool = True) -> None:
        self._matrix = matrix
        self._policy = matrix.policy
        self.is_possible = has_one_mask and self.are_possible(matrix)
        self.is_small = self.is_possible and matrix.n <= self._policy.small_graph
        self.found: Elimination | None = None
        self.pattern = Pattern(matrix)  # for SuperLU, whose first factor finds its order
        self._is_dissected = False
        self._exceeded: FactorSize | None = None  # the limits of the last search that failed

    @staticmethod
    def are_possible(matrix: Matrix) -> bool:
        return matrix.backend.name == "cpu" and not matrix.comm.is_distributed

    def require_possible(self) -> None:
        if not self.is_possible:
            raise Refusal("a factor needs one process on the CPU, and one mask")

    @functools.cached_property
    def largest(self) -> FactorSize:
        """The limits on a factor that is the last resort."""
        entries = MEMORY_SHARE * self._matrix.backend.memory() / BYTES_PER_ENTRY
        return FactorSize(entries, self._policy.most_work)

    @functools.cached_property
    def band(self) -> Band:
        """For a small graph, since it takes no kernel."""
        return Band(self._matrix)

    @functools.cached_property
    def _width(self) -> float:
        """Of a typical level of a breadth-first search."""
        with loading_kernels():
            from ..._backend.cpu.ordering import levels_of, typical_width
        return float(typical_width(levels_of(self._matrix.search[1], NARROWEST_LEVEL)))

    @property
    def diameter(self) -> float:
        """About the number of those levels, or at least that."""
        matrix = self._matrix
        if self.is_small:  # a band is about as wide as the widest level
            return min(matrix.n, 2 * matrix.n / (1 + self.band.width))
        if not self.is_possible or matrix.entries < self._policy.large_graph:
            return matrix.n
        return matrix.n if self._width < 2 * NARROWEST_LEVEL else matrix.n / self._width

    @property
    def is_flat(self) -> bool:
        """Whether the graph is like a road map. A factor is dense on the levels that cut it."""
        matrix = self._matrix
        if not self.is_possible or matrix.n <= self._policy.flat_nodes:
            return False
        return self._width**2 <= self._policy.flatness * matrix.n

    @property
    def is_solid(self) -> bool:
        """Whether the levels are no wider than surfaces through a body in three dimensions."""
        matrix = self._matrix
        if not self.is_possible or matrix.n <= self._policy.flat_nodes:
            return False
        return bool(self._width**1.5 <= SOLID * matrix.n)

    @property
    def is_promising(self) -> bool:
        """Whether the graph is small, nearly a tree, or flat."""
        is_small = self.is_small or self._matrix.entries < self._policy.small_factor
        is_treelike = self._matrix.entries < 3.5 * self._matrix.n
        return self.is_possible and (is_small or is_treelike or self.is_flat)

    def seconds(self, use: Use) -> float:
        """What the use would take, with any search that is still to be made. It may refuse."""
        self.require_possible()
        if self.found:
            return self._best_seconds(use, self.found.size)
        searching = use.costs.ordering()
        seconds = searching + use.seconds(use.costs.flat_factor())
        if not self.is_promising:
            filled = FactorSize(self._policy.usual_fill * self._matrix.entries, 0)
            doubt = UNPROMISING * searching
            if self.is_solid:
                doubt = min(doubt, searching + self._best_seconds(use, use.costs.solid_factor()))
            seconds = max(seconds, doubt, use.seconds(filled))
        if self._exceeded == self.largest or not self.largest.work:
            raise Refusal("an exact factor would take too much memory or time")
        if self._exceeded:
            entries, work = self._exceeded
            least = min(use.seconds(FactorSize(entries, 0)), use.seconds(FactorSize(0, work)))
            if entries == self.largest.entries or work == self.largest.work:
                least = max(use.seconds(FactorSize(entries, 0)), use.seconds(FactorSize(0, work)))
            seconds = max(seconds, RETRY * least)
        return seconds

    def _best_seconds(self, use: Use, size: FactorSize) -> float:
        """With a factor of this size by minimum degree, or by dissection and its time to find."""
        if not self._can_dissect or size.work < SOLID_WORK * self._matrix.n**1.5:
            return use.seconds(size)
        dissected = FactorSize(*map(operator.mul, DISSECTED, size))
        return min(use.seconds(size), use.costs.dissecting() + use.seconds(dissected))

    @property
    def _can_dissect(self) -> bool:
        return not self._is_dissected and _has_metis() and self.is_solid

    def search(self, use: Use, budget: float) -> Stages[None]:
        """Find an order, in stages that each stay within the budget."""
        while not self.found:
            self.try_within(use, budget)
            budget = yield self.seconds(use)
        if self._best_seconds(use, self.found.size) < use.seconds(self.found.size):
            with loading_kernels():
                from .dissection import nested_dissection
                from .elimination import Elimination
            dissected = Elimination(self._matrix.off, nested_dissection(self._matrix.off))
            self.found = min(self.found, dissected, key=lambda each: use.seconds(each.size))
            self._is_dissected = True
            yield self.seconds(use)

    def try_within(self, use: Use, budget: float) -> None:
        """One search by minimum degree. It stops as soon as the use is sure to be over budget."""
        with loading_kernels():
            from .elimination import Elimination
            from .minimum_degree import minimum_degree
        matrix, affordable = self._matrix, use.affordable(budget)
        if self._can_dissect and budget > use.costs.dissecting():
            affordable = FactorSize(*map(operator.truediv, affordable, DISSECTED))
        limits = FactorSize(*map(min, affordable, self.largest))
        has_regions = matrix.n >= FEWEST_FOR_REGIONS and self.is_flat
        tree = minimum_degree(matrix.off, *limits, matrix.search[0] if has_regions else None)
        found = Elimination(matrix.off, tree) if tree else None
        # A failure must not undo the order that another thread has found meanwhile.
        if found and all(map(operator.le, found.size, limits)):
            self.found = found
        else:
            self._exceeded = limits


@functools.cache
def _has_metis() -> bool:
    return importlib.util.find_spec("pymetis") is not None
