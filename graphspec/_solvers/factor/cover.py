"""A method for systems on signed graphs: an exact factor of the double cover.

The *double cover* has two copies of each node. A positive edge joins like copies, and a negative
edge joins opposite ones. Its Laplacian acts on (y, −y) as the signed Laplacian acts on y. All its
edges attract, so nothing cancels in its factor, and the weakest ties keep their digits.
"""

import numpy as np
import scipy.sparse as sp

from ..._backend import Array, Engine, as_scipy
from ..._planning import Stages, Unsuited
from ..facts import Facts
from ..goals import Factor, Preconditioner, SystemJob
from ..systems import Domain, System
from . import exact

NAME = "factor of the double cover"
WORK = 8  # times that of a plain factor, whose dense parts are half as wide


def estimate(job: SystemJob) -> float:
    if job.system.domain.facts.signed_scaling is None:
        raise Unsuited("the operator is not a signed Laplacian")
    return WORK * exact.estimate(job)


def build(job: SystemJob, budget: float) -> Stages[Preconditioner]:
    cover = double_cover(job.system)
    built = yield from exact.build(job._replace(system=cover), budget)
    assert built.factor is not None
    return built._replace(factor=_OddPart(built.factor, job.system.engine, cover.engine))


def double_cover(system: System) -> System:
    matrix, domain = system.matrix, system.domain
    entries = as_scipy(matrix.off)
    alike, opposite = entries.minimum(0), -entries.maximum(0)
    off = matrix.backend.read(sp.block_array([[alike, opposite], [opposite, alike]], format="csr"))
    cover = matrix.backend.matrix(_twice(matrix.diagonal), off)
    facts = Facts(domain.facts.ends, null_vector=_twice(domain.facts.signed_scaling), attracts=True)
    doubled = Domain(cover, facts, domain.columns, _twice(domain.free))
    return System(doubled, system.shift, pull=_twice(system.pull), unit=system.unit)


def _twice(values: Array) -> Array:
    return None if values is None else np.concatenate([values, values])


class _OddPart:
    """Solves for (b, −b) on the cover. Half the difference of the two copies is the solution."""

    negatives = 0

    def __init__(self, factor: Factor, engine: Engine, cover_engine: Engine) -> None:
        self.entries, self.pivots = factor.entries, factor.pivots
        self._factor = factor
        self._engine = engine
        self._cover_engine = cover_engine

    def solve(self, right: Array, out: Array) -> None:
        b = self._engine.leave(right)
        both = self._cover_engine.enter(np.concatenate([b, -b]), np.float64)
        self._factor.solve(both, both)
        upper, lower = np.split(self._cover_engine.leave(both), 2)
        self._engine.enter((upper - lower) / 2, np.float64, out=out)
