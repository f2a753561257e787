"""The job of reading a spline's examples."""

from typing import NamedTuple

from ..._backend import Floats
from ..._backend.costs import Costs
from ..._operators.core import Operator
from .regression import Fit, Regression

CALLS_IN_A_FIT = 25  # Python's time for one scale
USUAL_SCALES = 10


class FitJob(NamedTuple):
    """x and y are real blocks on the host, in the matrix's rows, with no part in the null space."""

    L: Operator
    x: Floats
    y: Floats
    regression: Regression

    @property
    def costs(self) -> Costs:
        return Costs.of(self.L.matrix, self.x.shape[1])

    @property
    def seconds_to_fit(self) -> float:
        scales = USUAL_SCALES if self.regression.scale == "auto" else 1
        return scales * CALLS_IN_A_FIT * self.costs.on_host().rates.call


class Found(NamedTuple):
    fit: Fit
    detail: str = ""  # for its plan
