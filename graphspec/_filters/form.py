"""What a method builds: a bank in a form that can be applied."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats
from .._operators.linear_map import LinearMap
from .._planning import Plan
from .derivatives import Derivative
from .frames import SampledSquares, Squares, squares_of
from .series import Interval


class Certificate(NamedTuple):
    """What is known of each band. `certificate.py` makes one."""

    errors: (
        Floats  # in the user's coordinates, relative to max|g| · ‖x‖ or, for a power, the result
    )
    ceilings: Floats  # above the band's magnitude at every eigenvalue. Each call is held to it.
    # An absolute error of a filter that leaves eigenvectors out. It counts where the response peaks
    # between eigenvalues, so that the multipliers do not show max|g|.
    dropped: Floats | float = 0.0


class Form(ABC):
    """It acts on real blocks in the matrix's own coordinates, and never changes.

    It is linear in a `table` of weights with a row for each band. So the same code serves a
    transpose, and the real and the imaginary part of a complex response, by taking another table.
    """

    method: str  # as a filter names it
    table: Array
    certificate: Certificate
    suits_single = False  # whether float32 is enough for a float32 signal

    derivative: Derivative | None = None  # of its response, while edge weights are learned

    # What a filter shows of its form. Each form sets those that it has.
    degree = 0
    solves = 0
    shifts: Floats = np.empty(0)
    coefficients: Array = None
    interval: Interval | None = None
    eigenvalues: Floats = np.empty(0)
    multipliers: Array = None

    @abstractmethod
    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        """(rows, columns) to (bands, rows, columns), in at least `dtype`; or backward, as a sum."""

    @abstractmethod
    def values(self, lam: Floats) -> Array:
        """Each band as it is applied, at these eigenvalues."""

    @abstractmethod
    def summary(self) -> str:
        """Its size in a few words, for a plan."""

    def parts(self) -> tuple[Plan, ...]:
        """The plans of the smaller jobs within it."""
        return ()

    def described(self, plan: Plan) -> Plan:
        return plan.described(self.summary(), self.parts())

    def squares(self) -> Squares:
        """Σ |band|², as a function of the eigenvalue."""
        return SampledSquares(squares_of(self.values), self.eigenvalues, self.degree + self.solves)

    def sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        """See `LinearMap._sparse_pieces`."""
        return iter(())


class Wrapped(Form):
    """A base for another form that is applied in a different way, and shows the same figures."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.method = form.method
        self.table = form.table
        self.certificate = form.certificate
        self.suits_single = form.suits_single
        self.degree = form.degree
        self.solves = form.solves
        self.shifts = form.shifts
        self.coefficients = form.coefficients
        self.interval = form.interval
        self.eigenvalues = form.eigenvalues
        self.multipliers = form.multipliers

    def values(self, lam: Floats) -> Array:
        return self.form.values(lam)

    def summary(self) -> str:
        return self.form.summary()

    def squares(self) -> Squares:
        return self.form.squares()
