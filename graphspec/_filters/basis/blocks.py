"""The spectra of small components as one list, by plain dense algebra on each."""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, require_memory
from ..._backend.costs import Costs
from ..._operators.core import Operator
from ..._spectrum.pieces import Components
from ..._spectrum.request import Pairs, eigenspace_ends, settled
from .form import Batch
from .sensitivity import Spectrum


class Blocks(NamedTuple):
    spectrum: Spectrum
    batches: list[Batch]


def seconds_to_diagonalise(costs: Costs, sizes: Array) -> float:
    """For components of these sizes."""
    counts = np.bincount(sizes)
    return sum(int(counts[size]) * costs.eigh(size) for size in counts.nonzero()[0].tolist())


def diagonalised(L: Operator, components: Components, chosen: Array, with_vectors: bool) -> Blocks:
    """For a mask of components. Without vectors, it has no batches."""
    sizes = components.sizes[chosen]
    require_memory(L.matrix, 16 * int(sizes @ sizes), f"{len(sizes):,} dense components")
    found = components.all_spectra(chosen, with_vectors)
    values = np.concatenate([spectra.values.ravel() for _, spectra in found])
    errors = np.concatenate([spectra.errors.ravel() for _, spectra in found])
    values, errors = settled(L, Pairs(values, errors, None))
    order = values.argsort()
    values, errors = values[order], errors[order]
    spectrum = Spectrum.of(values, errors, eigenspace_ends(values, errors), L.facts.ends)
    if not with_vectors:
        return Blocks(spectrum, [])

    upload = L.backend.xp.asarray
    places, start, batches = order.argsort(), 0, []
    for rows, spectra in found:
        own = places[start : start + rows.size].reshape(rows.shape)
        batches.append(Batch(upload(rows), upload(spectra.vectors), own))
        start += rows.size
    return Blocks(spectrum, batches)
