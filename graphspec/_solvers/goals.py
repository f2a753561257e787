"""What is asked of a solver: how closely to solve, and how often."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from .._backend import Array, Floats, from_gpu
from .._backend.costs import Costs
from .systems import System


class Goal(NamedTuple):
    """Each column's error may be `absolute` plus `relative` times its norm."""

    absolute: Floats | float = 0.0
    relative: float = 0.0
    margin: float = 1.0  # an iteration goes so much further, for what will amplify its error


class Norm:
    """A column's Euclidean length; or, given a block of `scales` ≤ 1, its largest |yᵢ| / scaleᵢ."""

    def __init__(self, system: System, scales: Array = None) -> None:
        self._system = system
        self.scales = scales
        self.stretch = 1.0  # the most by which it can exceed the Euclidean length
        if scales is not None:
            self.stretch = system.matrix.comm.largest(1 / scales)

    def __call__(self, block: Array) -> Floats:
        if self.scales is None:
            return self._system.lengths(block)
        return self.peaks(block / self.scales)

    def peaks(self, block: Array) -> Floats:
        """The largest magnitude in each column, on the host."""
        matrix = self._system.matrix
        peaks: Floats = np.asarray(matrix.comm.max(from_gpu(matrix.backend.column_peaks(block))))
        return peaks


class SystemJob(NamedTuple):
    """The job of finding a preconditioner."""

    system: System
    columns: int
    solves: float  # how many are expected
    steps: float  # that each would take with the diagonal alone
    systems: int = 1  # how many share the domain, and so the cost of an order of elimination

    @property
    def costs(self) -> Costs:
        return Costs.of(self.system.domain.edges, self.columns)

    @property
    def on_host(self) -> "SystemJob":
        return self._replace(system=self.system.on_host)


class Factor(Protocol):
    entries: int
    negatives: int  # pivots, and so eigenvalues

    @property
    def pivots(self) -> Floats: ...

    def solve(self, right: Array, out: Array) -> None:
        """On an engine's float64 blocks, which may be the same."""


class Preconditioner(NamedTuple):
    """It never changes, so whatever a solve has concluded from it stays true."""

    factor: Factor | None = None  # None stands for the diagonal
    is_exact: bool = False
    is_direct: bool = False  # exact, and nothing was subtracted in it, so it needs no refinement
    error: float = math.inf  # of each solve, relative to its length, if that is known in advance
    whereabouts: str = ""  # for the plan of a system on a GPU
