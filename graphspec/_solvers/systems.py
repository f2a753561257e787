"""Stating a linear system: a matrix plus a diagonal, on some of its nodes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Csr, Engine, Floats, Matrix, Step, as_scipy, from_gpu, terms_in_a_row
from .differences import EPS, Differences, exact_row_sums, loses_weak_edges
from .factor.orders import Orders
from .facts import Facts
from .null_space import NullSpace, Projector

NEGLIGIBLE_SHIFT = (
    1e-9  # of the mean diagonal entry: below this, a Laplacian is treated as singular
)
NO_SHIFT = 1e-280  # of the entries: a smaller shift would underflow in a factor
FEW_PRODUCTS = 40  # with a factor there are so few that no new order of the nodes repays itself


class Breakdown(Exception):
    """The system is not positive definite, or too nearly singular for the method in use."""

    def __init__(self, excess: float = math.inf) -> None:
        super().__init__()
        self.excess = excess  # if it is known, how many times too fine the goal was


class Domain:
    """The unknowns of a system, and all that systems with the same unknowns can share.

    By default every node is unknown, and solutions are orthogonal to the known null space. With a
    mask, only the `free` nodes are unknown, and the others are held at 0. The mask is on the host,
    and has one column, or one for each right side.
    """

    def __init__(
        self, matrix: Matrix, facts: Facts, columns: int, free: Array = None, calls: int = 1
    ) -> None:
        self.matrix = matrix
        self.facts = facts
        self.columns = columns  # about how many the right sides will have
        self.calls = calls  # and how often the same solves are expected to be repeated
        self.free = free
        self.has_one_mask = free is None or free.shape[1] == 1

    @property
    def on_host(self) -> Domain:
        """Where its factors are made."""
        return (
            self
            if self.matrix.backend.name == "cpu" or self.matrix.comm.is_distributed
            else self._copy_on_host
        )

    @functools.cached_property
    def _copy_on_host(self) -> Domain:
        facts = self.facts.map(from_gpu)
        return Domain(self.matrix.on_host, facts, self.columns, self.free, self.calls)

    @functools.cached_property
    def edges(self) -> Matrix:
        """The graph among the free nodes, whose factor may be far smaller than the whole one's."""
        if self.free is None or not self.has_one_mask or not Orders.are_possible(self.matrix):
            return self.matrix
        free = self.free[:, 0]
        indptr, indices, data = self.matrix.off
        kept = np.repeat(free, np.diff(indptr)) & free[indices]
        off = Csr(np.append(0, np.cumsum(kept))[indptr], indices[kept], data[kept])
        return self.matrix.backend.matrix(self.matrix.diagonal, off)

    def share_orders(self, other: Domain) -> None:
        """With another on the same edges, so that no order is sought twice."""
        self.on_host.orders = other.orders

    @functools.cached_property
    def orders(self) -> Orders:
        return Orders(self.edges, self.has_one_mask)

    @functools.cached_property
    def engine(self) -> Engine:
        """Blocks and factors are in its node order."""
        if self.orders.is_small or (self.free is None and self.orders.is_promising):
            return self.matrix.engine(1, FEW_PRODUCTS)
        return self.matrix.engine(self.columns)

    @functools.cached_property
    def null(self) -> NullSpace:
        return NullSpace(self.matrix, self.facts.null_vector if self.free is None else None)

    @functools.cached_property
    def projector(self) -> Projector:
        return Projector(self.null, self.engine)

    @functools.cached_property
    def mask(self) -> Array:
        """`free` as a block of ones and zeros, or None if no node is held."""
        if self.free is None or self.matrix.comm.largest(~self.free) <= 0:
            return None
        return self.block(self.free)

    @functools.cached_property
    def differences(self) -> Differences:
        return Differences(self.matrix, self.facts, self.matrix.backend)

    @functools.cached_property
    def loses_weak_edges(self) -> bool:
        return loses_weak_edges(self.matrix, self.facts)

    @functools.cached_property
    def has_walk(self) -> bool:
        """Whether the entries are the rates of a random walk, as `WalkBound` needs."""
        return self.matrix.comm.largest(self.matrix.off.data) <= 0 and not self.loses_weak_edges

    @functools.cached_property
    def mean_diagonal(self) -> float:
        total = float(abs(self.matrix.diagonal / self.matrix.n).sum())
        return float(self.matrix.comm.sum(np.array(total)))

    def block(self, values: Array) -> Array:
        """Columns from any device, as a float64 block of the engine."""
        xp = self.engine.xp
        return self.engine.enter(xp.ascontiguousarray(xp.asarray(values, np.float64)), np.float64)

    def project(self, block: Array) -> None:
        """Remove, in place, all that a solution may not hold."""
        self.projector.remove(block)
        self.hold(block)

    def hold(self, block: Array) -> None:
        """Set the held nodes to 0, in place."""
        if self.mask is not None:
            self.engine.combine(block, block, 1.0, 0.0, self.mask)


class Ground(NamedTuple):
    """A system's diagonal, in the form that a factor takes.

    If K s is known exactly for a vector s without zeros, each pivot is found as a sum, and nothing
    cancels. So that product is given wherever there is one, and the diagonal itself otherwise.
    """

    unit: float  # the entries off the diagonal are the matrix's, divided by this
    excess: Floats  # K s; or the diagonal, if s is None
    scaling: Floats | None  # s
    is_dominant: bool  # in the units of s, K is a graph's Laplacian plus a diagonal ≥ 0


class System:
    """K = (M + shift·I + diag(pull)) / unit on a domain. It acts on that domain's blocks.

    `floor` is at most each eigenvalue of K·unit, and 0 if no such number is known. `pull` is on the
    host, with the shape of the domain's mask.
    """

    def __init__(
        self,
        domain: Domain,
        shift: float = 0.0,
        floor: float = 0.0,
        pull: Floats | None = None,
        unit: float | None = None,
    ) -> None:
        self.domain = domain
        self.matrix = domain.matrix
        self.shift = shift
        self.pull = pull
        self.unit = unit or max(self.matrix.largest_entry, abs(shift)) or 1.0
        self.floor = floor / self.unit

    @property
    def engine(self) -> Engine:
        return self.domain.engine

    @property
    def on_host(self) -> System:
        return self if self.domain.on_host is self.domain else self._copy_on_host

    @functools.cached_property
    def _copy_on_host(self) -> System:
        return System(self.domain.on_host, self.shift, self.floor * self.unit, self.pull, self.unit)

    @property
    def roundoff(self) -> float:
        """The usual rounding of a product, for each unit of the diagonal."""
        return EPS * math.sqrt(terms_in_a_row(self.matrix) + 4)

    @functools.cached_property
    def _pull(self) -> Array:
        return None if self.pull is None else self.domain.block(self.pull / self.unit)

    @functools.cached_property
    def diagonal(self) -> Array:
        diagonal = self.domain.block((self.matrix.diagonal[:, None] + self.shift) / self.unit)
        if self._pull is not None:
            diagonal = diagonal + self._pull
        return diagonal if self.domain.mask is None else diagonal * self.domain.mask

    @functools.cached_property
    def reciprocal(self) -> Array:
        """Of the diagonal. It is 1 where that is 0, since no residual has an entry there."""
        if self.matrix.comm.largest(-self.diagonal) > 0:
            raise Breakdown
        return 1 / self.engine.xp.where(self.diagonal > 1e-300, self.diagonal, 1.0)

    def apply(self, block: Array, out: Array) -> None:
        """out ← K block."""
        self.engine.step(Step(out, block, a=1 / self.unit, b=self.shift / self.unit))
        if self._pull is not None:
            self.engine.combine(out, block, 1.0, rows=self._pull)
        self.domain.hold(out)

    def is_negligible(self, eigenvalue: float) -> bool:
        """Whether an eigenvalue of K is too near to the rounding of a typical row."""
        return eigenvalue <= NEGLIGIBLE_SHIFT * self.domain.mean_diagonal / self.unit

    def confine(self, block: Array) -> None:
        """Remove what rounding has put where K is singular."""
        if self.is_negligible(self.shift / self.unit):
            self.domain.projector.remove(block)

    def residual(self, right: Array, y: Array) -> tuple[Array, Array]:
        """b − K y from differences along the edges, which keep the weak ones that a degree loses.

        It also gives the sum of the magnitudes of each entry's terms.
        """
        engine, form = self.engine, self.domain.differences
        columns = [form.product(column) for column in engine.leave(y).T]
        product, terms = (
            self.domain.block(engine.xp.stack(parts, axis=1)) * (form.unit / self.unit)
            for parts in zip(*columns)
        )
        added = self.shift / self.unit * y
        if self._pull is not None:
            added += self._pull * y
        residual = (right - added) - product
        terms += abs(right) + abs(added)
        self.domain.project(residual)
        self.domain.hold(terms)
        return residual, terms

    def lengths(self, block: Array, weights: Array = None) -> Floats:
        """The Euclidean length of each column, on the host."""
        lengths: Floats = np.sqrt(from_gpu(self.engine.dot(block, block, weights)))
        return lengths

    @functools.cached_property
    def _added(self) -> Floats:
        """What a factor adds to the matrix's diagonal."""
        added = np.full(self.matrix.n, self.shift / self.unit)
        if self.pull is not None:
            added += self.pull[:, 0] / self.unit
        if self.is_tied:
            nodes, ties = self.ties
            added[nodes] = ties
        return added

    @property
    def is_tied(self) -> bool:
        """Whether a factor needs ties to the ground. They only add a null vector to a result."""
        return abs(self.shift) / self.unit < NO_SHIFT and self.domain.null.size > 0

    @functools.cached_property
    def ties(self) -> tuple[Array, Floats]:
        """One node of each component that has a null vector, and the weight of its tie."""
        diagonal = self.matrix.diagonal / self.unit
        nodes = self.domain.null.heaviest(diagonal)
        return nodes, np.where(diagonal[nodes] > 0, diagonal[nodes], 1)

    @functools.cached_property
    def grounded_diagonal(self) -> Floats:
        """For a factor that subtracts, in the caller's order. It is 1 at a held node."""
        diagonal: Floats = self.matrix.diagonal / self.unit + self._added
        if self.domain.free is None:
            return diagonal
        return np.where(self.domain.free[:, 0], diagonal, 1.0)

    @functools.cached_property
    def ground(self) -> Ground:
        """Only a system whose domain can have factors is asked for this."""
        scaling, excess, is_dominant = self._known_product()
        excess = excess + (self._added if scaling is None else self._added * scaling)
        if self.domain.free is not None:
            free = self.domain.free[:, 0]
            if scaling is not None:  # an edge to a held node is a tie to the ground
                excess -= as_scipy(self.matrix.off) @ (scaling * ~free) / self.unit
            excess = np.where(free, excess, 1.0 if scaling is None else scaling)
        if scaling is not None:
            is_dominant = is_dominant and bool((excess * np.sign(scaling) >= 0).all())
        return Ground(self.unit, excess, scaling, is_dominant)

    def _known_product(self) -> tuple[Floats | None, Floats, bool]:
        """s, M s / unit, and whether all edges attract in the units of s; or None and diag(M)."""
        matrix, facts = self.matrix, self.domain.facts
        null = facts.null_vector
        if null is not None and null.all():
            return null / np.abs(null).max(), np.zeros(matrix.n), facts.attracts
        if null is None and not (matrix.off.data > 0).any():
            sums = exact_row_sums(matrix.backend, matrix.diagonal, matrix.off) / self.unit
            if sums.min() + self.shift / self.unit >= 0:
                return np.ones(matrix.n), sums, True
        return None, matrix.diagonal / self.unit, False
