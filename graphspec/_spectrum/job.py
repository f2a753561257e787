"""The job of finding eigenpairs, as every method sees it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._backend import from_gpu, require_memory
from .._backend.costs import Costs
from .._errors import Refusal
from .._operators.core import Operator
from .._planning import Method, Plan, Stages, Unsuited, race
from .._progress import Progress
from .._solvers.facts import Facts
from .._solvers.null_space import NullSpace
from .._solvers.systems import Domain
from .request import Pairs, Request, rank, settled

SHARP = 1e-6  # of itself: a value with a larger error is worth another method
DENSE_FLOOR = 1e-22  # of the largest entry: the least error that a dense solver can reach
USUAL_COUNT = 16  # of pairs under a cutoff, until a method has counted them
ITERATION_CALLS = 600  # Python's time for any iteration, whatever the size of the graph
BLOCK_COLUMNS = 8  # in a solve


class Solution(NamedTuple):
    """The pairs that were asked for, and the next value if there is one, which shows the gap."""

    pairs: Pairs
    detail: str = ""
    parts: tuple[Plan, ...] = ()


class Methods(NamedTuple):
    splits: Sequence[Method[EigenJob, Solution]]  # which never make a job harder, and so come first
    solvers: Sequence[Method[EigenJob, Solution]]


@dataclasses.dataclass(frozen=True)
class EigenJob:
    L: Operator
    request: Request
    tol: float  # the residual to aim at, relative to the spectral radius
    bar: Progress
    methods: Methods  # for this job, and for any part of it
    most_pairs: float = np.inf  # that an iteration may look for
    takes_sparse: bool = False  # whether the vectors may come as a CSC array
    expected_pairs: float = 0.0  # under a cutoff, if the caller has taken a census

    def race(self) -> Stages[tuple[Pairs, Plan]]:
        """The planner's loop over the splits and then, if none suits, over the solvers.

        Every split bids `PREFERRED`, so the first that suits is taken. It runs the solvers on its
        parts, so its failure is final, unless no solver suited a part.
        """
        request = self.request.simplified(self.L)
        job = self if request is self.request else dataclasses.replace(self, request=request)
        split = None
        with suppress(Unsuited):
            split = yield from race(job, job.methods.splits, job.L.device)
        solution, plan = split or (yield from race(job, job.methods.solvers, job.L.device))
        return solution.pairs, plan.described(solution.detail, solution.parts)

    @functools.cached_property
    def null(self) -> NullSpace:
        return NullSpace(self.L.matrix, self.L.facts.whole_null)

    @functools.cached_property
    def domain(self) -> Domain:
        """On which systems with this matrix are stated."""
        return Domain(self.L.matrix, self.L.facts, BLOCK_COLUMNS)

    @functools.cached_property
    def ascending(self) -> EigenJob:
        """The same job for a method that finds only low pairs: the highest of M are those of −M."""
        if not self.request.highest:
            return self
        L = self.L
        low, high = (None if end is None else -end for end in L.facts.ends[::-1])
        matrix = L.matrix.like(-L.matrix.diagonal, -L.matrix.off.data)
        negative = Operator(L.kind, matrix, Facts((low, high), L.facts.stated), L.coordinates)
        cutoff = None if self.request.cutoff is None else -self.request.cutoff
        request = self.request._replace(highest=False, cutoff=cutoff)
        return dataclasses.replace(self, L=negative, request=request)

    def restored(self, pairs: Pairs) -> Pairs:
        """From the pairs of `ascending`."""
        return pairs._replace(values=-pairs.values) if self.request.highest else pairs

    @property
    def count(self) -> int:
        """About how many pairs an iteration would have to find."""
        if self.request.k is None:
            return max(USUAL_COUNT, int(self.expected_pairs))
        return max(1, self.request.k - (self.null.size if self.request.is_lowest else 0))

    def costs(self, columns: int) -> Costs:
        return Costs.of(self.L.matrix, columns)

    def require_iterable(self) -> None:
        """Raise unless an iteration could serve."""
        if not self.L.matrix.longest_row:
            raise Unsuited("the matrix is diagonal")
        self.require_few(self.count)

    def require_few(self, count: float) -> None:
        matrix = self.L.matrix
        if count > self.most_pairs:
            raise Refusal(f"it needs over {self.most_pairs:,.0f} eigenpairs")
        if count > matrix.policy.dense_share * matrix.n:
            raise Unsuited("the pairs are too large a share of them all")

    def require_memory(self, vectors: int, what: str = "eigenvectors") -> None:
        """For the vectors and one copy of them."""
        rows = self.L.matrix.n // self.L.comm.size
        require_memory(self.L.matrix, 16 * rows * vectors, f"{vectors:,} {what}")

    def is_sharp(self, pairs: Pairs, floor: float = DENSE_FLOOR) -> bool:
        """Whether each value that was asked for has digits of its own, or a tiny error."""
        if (pairs.errors <= SHARP * abs(pairs.values)).all():
            return True
        values, errors = settled(self.L, pairs)
        order, count, *_ = rank(self.L, values, errors, self.request)
        values, errors = values[order[:count]], errors[order[:count]]
        relative = max(SHARP, 100 * self.tol)
        if not values.any():  # zeros are believed if they are zero on the scale of every row
            return bool((errors <= SHARP * smallest_row(self.L)).all())
        allowed = np.maximum(relative * np.abs(values), floor * self.L.matrix.largest_entry)
        # A value that has been taken for 0 needs no digits, beside one that has them.
        return not ((errors > allowed) & (values != 0)).any()


def smallest_row(L: Operator) -> float:
    """The least magnitude on the diagonal that is not 0, or else the largest entry."""
    diagonal = np.abs(from_gpu(L.matrix.diagonal))
    return -L.comm.largest(-np.append(diagonal[diagonal > 0], L.matrix.largest_entry))
