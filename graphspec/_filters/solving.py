"""`solve`, which is the filter (λ + shift)⁻¹. It takes the planner's loop (_planning.py) twice.

1. The methods for filters race (methods.py). A short polynomial wins if the shift is large. The
   methods that use eigenvectors decline. Otherwise the rational method wins, with a single solve.
2. That solve states a `System` and gives it to a `Solver` (_solvers/solver.py), in which the
methods for systems race: conjugate gradients, and the factors.

While it solves, the solver may move on to stronger methods. If the last of them fails too, its
error reaches the user, since the first race is over.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from .._errors import one_of
from .._operators.core import Operator, require_operator
from .._operators.named import receive
from .._planning import finish
from .._solvers.solver import FACTORS
from .._solvers.systems import Domain
from .._types import DenseOrSparse
from ..responses import power
from .apply import apply_filter
from .contract import Filter
from .methods import state_job

LOST = 1e-12  # of the mean degree: so small a shift would magnify the rounding of the null part


def solve(
    L: Operator, b: ArrayLike, *, shift: float = 0.0, tol: float = 1e-6, method: str = "auto"
) -> DenseOrSparse:
    """(L + shift·I)⁻¹ b. With a Laplacian and no shift, it is the pseudo-inverse.

    To solve many times, prepare ``prepare_filter(responses.power(-1, shift), L)`` once instead.

    Parameters
    ----------
    L : Operator, shape (n, n)
        A Laplacian with any number of components, or a matrix that the shift makes positive
        definite.
    b : array, shape (n, ...)
        Without a shift, its part in a Laplacian's null space is dropped, and the result has none.
    shift : float
        Added to every eigenvalue.
    tol : float
        The error allowed in each column, relative to the result's norm. If rounding `b` would move
        the result by more, that is the limit.
    method : {"auto", "factor"}
        "factor" always solves with an exact factor. The shifted matrix must be positive
        definite. The tiny entries of the result are then as accurate as those of SciPy's ``splu``,
        unless the shift is lost beside a Laplacian's degrees.

    Returns
    -------
    array, shape (n, ...)
        In the precision of `b`, and where `b` lives.

    Raises
    ------
    ValueError
        If the system is indefinite, or singular with a null space that is not known.
    ConvergenceError
        If some ties are too weak for float64, and no exact factor can be made.

    References
    ----------
    Kyng and Sachdeva (2016). Approximate Gaussian elimination for Laplacians: fast, sparse, and
    simple. FOCS.

    Grassmann, Taksar and Heyman (1985). Regenerative analysis and steady state distributions for
    Markov chains. Operations Research 33, 1107–1116.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.solve(gs.laplacian(gs.graphs.path(4)), [1, 0, 0, -1]).round(6)
    array([ 1.5,  0.5, -0.5, -1.5])
    """
    response = require_operator(L).comm.agree("the shift", lambda: power(-1, shift))
    L.comm.together(lambda: one_of("method", method, ("auto", "factor")))
    if method == "auto":
        return apply_filter(response, L, b, tol=tol)

    given = receive(L.matcher(), "b", b)
    b, columns = L.read(given.array)
    job = state_job(response, L, tol, "rational", columns=columns)
    with L.backend.active():
        job.domain.on_host.orders.require_possible()
        if shift > LOST * job.domain.mean_diagonal:
            # Taking the null space apart would add rounding to every entry. A mask prevents that.
            everything = np.ones((L.matrix.n, 1), bool)
            job = dataclasses.replace(job, domain=Domain(L.matrix, L.facts, columns, everything))
        form, plan = finish(dataclasses.replace(job, solvers=FACTORS).race())
    return given.give_back(Filter(form, plan, False, L) @ b)
