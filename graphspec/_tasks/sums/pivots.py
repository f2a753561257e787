"""Methods for a log-determinant: the pivots of each kind of factor, or else probing."""

import dataclasses
import math

import numpy as np

from ..._errors import Refusal
from ..._planning import Method, Stages, Unsuited, as_part, finish, race
from ..._solvers.differences import EPS
from ..._solvers.factor import banded, cover, exact, superlu
from ..._solvers.factor.rounding import Cancellation
from ..._solvers.facts import Facts
from ..._solvers.goals import Factor, Preconditioner, SystemJob
from ..._solvers.systems import Breakdown, Domain, System
from . import impulses, probing
from .job import SumJob, Sums, rounding_by_repeats

EXACT = 1e-11  # for each row: the most rounding that a result from pivots may have


@dataclasses.dataclass(frozen=True)
class Logarithm:
    """log(λ + shift), and 0 on a known null space that no shift has moved."""

    shift: float
    has_null: bool

    def __call__(self, lam: np.ndarray) -> np.ndarray:
        shifted = lam + self.shift
        return np.log(np.where(shifted == 0, 1, shifted) if self.has_null else shifted)


def not_definite(shift: float) -> ValueError:
    """It is no `Refusal`, since no other method could help."""
    return ValueError(
        f"with shift={shift:g} the operator has an eigenvalue that is negative, or too near to 0 "
        "for float64, and that has no logarithm. Use a larger shift, or build a graph's Laplacian "
        "with gs.laplacian, which knows its null space"
    )


class _ByFactor:
    def __init__(self, factoring: Method[SystemJob, Preconditioner]) -> None:
        self.NAME = factoring.NAME
        self._factoring = factoring

    def estimate(self, job: SumJob) -> float:
        return self._factoring.estimate(_factoring_of(System(job.domain, _shift(job))))

    def build(self, job: SumJob, budget: float) -> Stages[Sums]:
        system = System(job.domain, _shift(job))

        def in_unit(change: float) -> float:
            other = System(job.domain, system.shift, unit=change * system.unit)
            return finish(self._by_factor(other))[0].item()

        try:
            value, rounding, is_direct = yield from self._by_factor(system)
            if not is_direct:
                rounding += rounding_by_repeats(value, in_unit)
        except Breakdown as breakdown:
            facts = job.L.facts
            if isinstance(breakdown, Cancellation) or (facts.is_positive and system.shift >= 0):
                raise Refusal("rounding spoils its pivots") from None
            raise not_definite(system.shift) from None
        # A better factor may follow, so only the last kind may be as rough as the goal allows.
        sums = Sums(np.array([[value]]), np.array([[rounding]]), device="cpu")
        is_last = self._factoring is exact and job.L.facts.signed_scaling is None
        if rounding > EXACT * (system.matrix.n + abs(value)) and not (
            is_last and job.is_met_by(sums)
        ):
            raise Refusal("rounding spoils its pivots")
        return sums

    def _by_factor(self, system: System) -> Stages[tuple[np.float64, float, bool]]:
        built, _ = yield from race(_factoring_of(system), [self._factoring], "cpu")
        assert built.factor is not None
        return *_from_pivots(system, built.factor), built.is_direct and system.domain.facts.is_graph


class _ByCover:
    """The double cover's spectrum is the signed graph's, with that of the graph without signs."""

    NAME = cover.NAME

    def estimate(self, job: SumJob) -> float:
        return cover.estimate(_factoring_of(System(job.domain, _shift(job))))

    def build(self, job: SumJob, budget: float) -> Stages[Sums]:
        matrix, facts, shift = job.domain.matrix, job.domain.facts, _shift(job)
        if shift < 0:
            raise Unsuited("the shift is negative")
        unsigned = Domain(
            matrix.like(matrix.diagonal, -abs(matrix.off.data)),
            Facts(facts.ends, null_vector=facts.signed_scaling, attracts=True),
            1,
        )
        parts = []
        for system in cover.double_cover(System(job.domain, shift)), System(unsigned, shift):
            try:
                parts.append((yield from _ByFactor(exact)._by_factor(system)))
            except Breakdown:
                raise Refusal("a pivot underflows") from None
        (whole, rounding, _), (even, more_rounding, _) = parts
        return Sums(
            np.array([[whole - even]]), np.array([[rounding + more_rounding]]), device="cpu"
        )


class _ByProbing:
    """It needs the spectrum's ends, which may show that no method can succeed.

    Impulses are a part of it here, since a filter leaves far more error than pivots do.
    """

    NAME = probing.NAME
    estimate = staticmethod(probing.estimate)

    def build(self, job: SumJob, budget: float) -> Stages[Sums]:
        if job.L.outline().inner_low + _shift(job) < 0:
            raise not_definite(_shift(job))
        methods: list[Method[SumJob, Sums]] = [probing, impulses]
        rough = race(dataclasses.replace(job, worth=1), methods, job.L.device)
        sums, _ = yield from as_part(rough, 0.0, job.worth)
        return sums


METHODS: list[Method[SumJob, Sums]] = [
    *map(_ByFactor, (banded, superlu, exact)),
    _ByCover(),
    _ByProbing(),
]


def _shift(job: SumJob) -> float:
    (logarithm,) = job.bank
    assert isinstance(logarithm, Logarithm)
    return logarithm.shift


def _factoring_of(system: System) -> SystemJob:
    return SystemJob(system, columns=1, solves=0, steps=0)


def _from_pivots(system: System, factor: Factor) -> tuple[np.float64, float]:
    """The log-determinant, and its rounding if nothing has cancelled.

    A tie t from node g to the ground multiplies the product of the other eigenvalues by t·v_g²,
    for its component's null vector v.
    """
    terms = [np.log(factor.pivots) + math.log(system.unit)]
    if system.is_tied:
        nodes, ties = system.ties
        shares = system.domain.null.diagonal()[nodes]
        terms += [-np.log(ties) - math.log(system.unit), -np.log(shares)]
        terms.append(np.full(len(nodes), math.log(system.shift or 1.0)))
    every = np.concatenate(terms)
    return every.sum(), 8 * EPS * (len(every) * (1 + abs(math.log(system.unit))) + abs(every).sum())
