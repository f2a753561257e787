"""The factors as methods for a system on a GPU. They are always made on the host.

A block then travels there and back for each solve. Or, where many solves repay it, an exact factor
moves to the card in bands (factor/as_products.py).
"""

from __future__ import annotations

from typing import Any

from .._backend import Array, Engine
from .._backend.costs import Costs
from .._backend.threads import loading_kernels
from .._planning import Method, Stages, Unsuited, as_part, race
from .factor import approximate, exact
from .goals import Factor, Preconditioner, SystemJob
from .systems import System

BYTES_IN_BANDS = 24  # for each entry: a value and an index, in each direction
PASSES_IN_A_GATHER = 6  # rows that are read out of order take so many times as long
USUAL_PRODUCTS = 48  # in a solve with bands


class FromHost:
    def __init__(self, method: Method[SystemJob, Preconditioner]) -> None:
        self.NAME = method.NAME
        self._method = method

    def estimate(self, job: SystemJob) -> float:
        if self._method is approximate:
            raise Unsuited("each of its steps would wait for the host")
        return min(self._method.estimate(part) + seconds for part, seconds in self._ways(job))

    def build(self, job: SystemJob, budget: float) -> Stages[Preconditioner]:
        part, seconds = min(self._ways(job), key=lambda way: self._method.estimate(way[0]) + way[1])
        built, _ = yield from as_part(race(part, [self._method], "cpu"), seconds)
        assert built.factor is not None
        if self._method is exact and (factor := _in_bands(job, built.factor, part.system.engine)):
            return built._replace(
                factor=factor, whereabouts=", made on the host, in bands on the card"
            )
        travelling = _Travelling(built.factor, job.system)
        return built._replace(factor=travelling, whereabouts=", made and applied on the host")

    def _ways(self, job: SystemJob) -> list[tuple[SystemJob, float]]:
        """The host's job, and the seconds that come on top of it."""
        on_host, costs = job.on_host, job.costs
        ways = [(on_host, job.systems * job.solves * _journey(job))]
        if self._method is exact:
            found = on_host.system.domain.orders.found
            entries = (found.size if found else costs.flat_factor()).entries
            seconds = job.systems * _seconds_in_bands(job, USUAL_PRODUCTS, entries)
            ways.append((on_host._replace(solves=0), seconds))
        return ways


def _journey(job: SystemJob) -> float:
    """Of a block to the host and back, with a change of order at each end of the solve there."""
    return job.costs.round_trip() + job.on_host.costs.passes(2 * PASSES_IN_A_GATHER)


def _seconds_in_bands(job: SystemJob, products: int, entries: float) -> float:
    """Of one system's solves, with the making of its bands."""
    costs: Costs = job.costs._replace(entries=2 * entries)
    solve = (products - 1) * costs.rates.call + costs.product()
    return costs.rates.banding * entries + job.solves * solve


def _in_bands(job: SystemJob, factor: Any, host_engine: Engine) -> Factor | None:
    """None if solving on the host is quicker, now that the bands' true size is known."""
    matrix = job.system.matrix
    travelling = _journey(job) + job.on_host.costs.substitution(factor.entries)
    if _seconds_in_bands(job, 0, factor.entries) >= job.solves * travelling:
        return None
    with loading_kernels():
        from .factor.as_products import Bands
    bands = Bands(factor)
    has_room = BYTES_IN_BANDS * bands.entries * job.systems <= matrix.backend.memory() / 4
    if (
        not has_room
        or _seconds_in_bands(job, bands.products, bands.entries) >= job.solves * travelling
    ):
        return None
    nodes = factor.order if host_engine.order is None else host_engine.order[factor.order]
    return bands.on(matrix.backend, job.system.engine, nodes)


class _Travelling:
    """A factor on the host, for blocks on the card."""

    def __init__(self, factor: Factor, system: System) -> None:
        self.pivots, self.negatives, self.entries = factor.pivots, factor.negatives, factor.entries
        self._factor = factor
        self._backend = system.matrix.backend
        self._engine = system.engine
        self._host_engine = system.on_host.engine

    def solve(self, right: Array, out: Array, gain: float = 1.0) -> None:
        block = self._host_engine.enter(self._backend.download(self._engine.leave(right)), float)
        self._factor.solve(block, block)
        self._engine.enter(self._backend.upload(self._host_engine.leave(block)), float, out=out)
        if gain != 1:
            out *= gain
