"""Vertices of a mesh that count as one, and keep a row each.

The matrix ties them with a finite stiffness, which is exact for signals that are equal on each
group (see `_shared` in meshes.py). Jobs that pick out single rows must allow for the ties.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats


class Merged(NamedTuple):
    groups: Array  # a number for each vertex
    resistances: Floats  # that the ties add, between each vertex and its group's mean
    eigenvalue: float  # of every difference within a group

    @property
    def differences(self) -> Floats:
        """The diagonal of the projection on those differences."""
        shares: Floats = 1 - 1 / np.bincount(self.groups)[self.groups]
        return shares

    def spread(self, x: Array, known: Array) -> tuple[Array, Array]:
        """What is known at one vertex of a group is known at all. x is 0 where it is not known."""
        n = len(x)
        members = sp.csr_array((np.ones(n), self.groups, np.arange(n + 1)))
        counts = members @ (members.T @ known.reshape(n, -1))
        means = members @ (members.T @ x.reshape(n, -1)) / np.maximum(counts, 1)
        filled = np.where(known.reshape(n, -1), x.reshape(n, -1), means.astype(x.dtype))
        return filled.reshape(x.shape), (counts > 0).reshape(known.shape)

    def without_ties(self, resistances: Floats, first: Array, second: Array) -> Floats:
        between = resistances - self.resistances[first] - self.resistances[second]
        return np.where(self.groups[first] == self.groups[second], 0.0, between)

    def part(self, chosen: Array) -> "Merged":
        is_chosen = np.zeros(len(self.groups), bool)
        is_chosen[chosen] = True
        is_split = np.isin(self.groups[chosen], self.groups[~is_chosen])
        if is_split.any():
            same = np.flatnonzero(self.groups == self.groups[chosen[is_split.argmax()]])
            raise ValueError(
                f"the vertices {', '.join(map(str, same[:6]))} count as one, so choose all of them "
                "or none"
            )
        return Merged(self.groups[chosen], self.resistances[chosen], self.eigenvalue)
