"""A form made of others, each for some of the bands or some of the components."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._operators.core import Operator
from .._planning import Plan
from .form import Certificate, Form
from .frames import SampledSquares, Squares


class Piece(NamedTuple):
    form: Form
    plan: Plan
    bands: list[int]
    rows: Array = None  # on the device. By default it takes all of them.


class Combined(Form):
    """Its table holds the pieces' tables side by side, each in the rows of its own bands."""

    def __init__(self, L: Operator, bands: int, pieces: Sequence[Piece]) -> None:
        self._backend = L.backend
        self.pieces = pieces
        forms = [piece.form for piece in pieces]
        methods = {form.method for form in forms}
        self.method = methods.pop() if len(methods) == 1 else "mixed"
        self.suits_single = all(form.suits_single for form in forms)
        self.degree = sum(form.degree for form in forms)
        self.solves = sum(form.solves for form in forms)
        self.shifts = np.unique(np.concatenate([form.shifts for form in forms]))
        self.eigenvalues = np.unique(np.concatenate([form.eigenvalues for form in forms]))

        stops = np.cumsum([form.table.shape[1] for form in forms]).tolist()
        self._columns = [slice(start, stop) for start, stop in zip([0, *stops], stops)]
        self.table = np.zeros((bands, stops[-1]), np.result_type(*(form.table for form in forms)))
        errors, ceilings, dropped = np.zeros((3, bands))
        for (form, _, own, _), columns in zip(pieces, self._columns):
            self.table[own, columns] = form.table
            # Pieces that share a band have different rows, so their errors do not add up.
            errors[own] = np.maximum(errors[own], form.certificate.errors)
            ceilings[own] = np.maximum(ceilings[own], form.certificate.ceilings)
            dropped[own] = np.maximum(dropped[own], form.certificate.dropped)
        self.certificate = Certificate(errors, ceilings, dropped)

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        xp = self._backend.xp
        out = xp.zeros((1 if backward else len(table), *columns.shape[-2:]), dtype)
        for piece, own_columns in zip(self.pieces, self._columns):
            bands = np.flatnonzero(table[:, own_columns].any(axis=1))
            if not len(bands):
                continue
            x = columns[xp.asarray(bands)] if backward else columns
            if piece.rows is not None:
                x = xp.take(x, piece.rows, axis=-2)
            y = piece.form.apply(table[bands, own_columns], x, dtype, backward)
            rows = slice(None) if piece.rows is None else piece.rows
            for band, block in [(0, y)] if backward else zip(bands.tolist(), y):
                out[band][rows] += block
        return out[0] if backward else out

    def values(self, lam: Floats) -> Array:
        """Where pieces share a band, the last stands for all, except at known eigenvalues."""
        values = np.zeros((len(self.table), len(lam)), self.table.dtype)
        for form, _, bands, _ in self.pieces:
            values[bands] = form.values(lam)
        for form, _, bands, _ in self.pieces:
            own = np.flatnonzero(np.isin(lam, form.eigenvalues))
            values[np.ix_(np.array(bands), own)] = form.values(lam[own])
        return values

    def squares(self) -> Squares:
        """From the pieces' own sums, since a long series is slow to evaluate term by term."""
        sums = [piece.form.squares() for piece in self.pieces]

        def total(lam: Floats) -> Floats:
            by_bands = {tuple(piece.bands): own(lam) for piece, own in zip(self.pieces, sums)}
            for piece, own in zip(self.pieces, sums):  # as in `values`
                is_known = np.isin(lam, piece.form.eigenvalues)
                by_bands[tuple(piece.bands)][is_known] = own(lam[is_known])
            return np.sum(list(by_bands.values()), axis=0)  # type: ignore[no-any-return]

        return SampledSquares(total, self.eigenvalues, self.degree + self.solves)

    def summary(self) -> str:
        return f"{len(self.pieces)} parts"

    def parts(self) -> tuple[Plan, ...]:
        return tuple(self._described(piece) for piece in self.pieces)

    def _described(self, piece: Piece) -> Plan:
        plan = piece.form.described(piece.plan)
        if len(piece.bands) == len(self.table):
            return plan
        bands = ", ".join(map(str, piece.bands[:8])) + (", …" if len(piece.bands) > 8 else "")
        word = "bands" if len(piece.bands) > 1 else "band"
        return dataclasses.replace(plan, detail=f"{plan.detail}, for {word} {bands}")
