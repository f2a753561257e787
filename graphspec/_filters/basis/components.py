"""A method for filters: split the graph into its components.

All but the largest go through their own eigenvectors, in dense batches. That serves any response.
The largest, unless it is small too, is a job of its own.
"""

import numpy as np

from ..._backend import Array, from_gpu, require_memory
from ..._operators.signals import Space
from ..._planning import Plan, Stages, Unsuited, as_part
from ..._spectrum.pieces import Components
from ..._spectrum.request import ROUNDING, Pairs, eigenspace_ends, settled
from ..combined import Combined, Piece
from ..form import Form
from ..job import RISK, SPLIT_HANDICAP, FilterJob
from . import dense
from .form import Batch, Blockwise
from .sensitivity import Spectrum, multipliers, require_suited

NAME = "components apart"
SMALLEST_ROWS = 4  # no graph's components are quicker to diagonalise than those of this size


def estimate(job: FilterJob) -> float:
    require_suited(job)
    if job.powers:
        raise Unsuited("eigenvectors are accurate only beside the largest eigenvalue")
    if job.L.comm.is_distributed:
        raise Unsuited("the matrix is distributed")
    costs = job.costs
    searching = RISK * costs.ordering() / 4
    return searching + costs.nodes / SMALLEST_ROWS * costs.eigh(SMALLEST_ROWS)


def build(job: FilterJob, budget: float) -> Stages[Form]:
    components = Components(job.L)
    if components.count == 1:
        raise Unsuited("the graph is connected")
    is_dense = _is_dense(job, components)
    if not is_dense.any():
        raise Unsuited("no component suits dense algebra")
    sizes, counts = np.unique(components.sizes[is_dense], return_counts=True)
    seconds = float(sum(count * job.costs.eigh(size) for size, count in zip(sizes, counts)))
    if is_dense.all():
        yield seconds
        return _blockwise(job, components, is_dense)

    yield SPLIT_HANDICAP * (seconds + RISK * job.costs.ordering())  # to copy the matrix
    rows = np.flatnonzero(~is_dense[components.labels])
    others = job.with_operator(components.operator_on(rows))
    rest, plan = yield from as_part(others.race(), seconds, SPLIT_HANDICAP)
    bands = list(range(len(job.bank)))
    pieces = [
        Piece(_blockwise(job, components, is_dense), Plan("exact", job.L.device, seconds), bands),
        Piece(rest, plan, bands, job.L.backend.xp.asarray(rows)),
    ]
    return Combined(job.L, len(bands), pieces)


def _is_dense(job: FilterJob, components: Components) -> Array:
    """Which components go through their own eigenvectors."""
    L, sizes = job.L, components.sizes
    is_dense = sizes <= dense.MOST_ROWS
    if sizes.max() > L.matrix.policy.dense_nodes:
        is_dense[sizes.argmax()] = False
    if L.coordinates.is_scaled:  # the range of a component's masses amplifies its rounding
        roots = np.sqrt(from_gpu(L.coordinates.weights))
        heaviest, lightest = np.zeros(len(sizes)), np.full(len(sizes), np.inf)
        np.maximum.at(heaviest, components.labels, roots)
        np.minimum.at(lightest, components.labels, roots)
        is_dense &= 100 * ROUNDING * heaviest <= job.tol * lightest
    return is_dense


def _blockwise(job: FilterJob, components: Components, is_dense: Array) -> Blockwise:
    L, xp = job.L, job.L.backend.xp
    entries = int((components.sizes[is_dense] ** 2).sum())
    require_memory(L.matrix, 16 * entries, f"the eigenvectors of {is_dense.sum():,} components")
    found = [(rows, components.spectra(rows, True)) for rows in components.batches(is_dense)]
    values = np.concatenate([spectra.values.ravel() for _, spectra in found])
    errors = np.concatenate([spectra.errors.ravel() for _, spectra in found])
    values, errors = settled(L, Pairs(values, errors, None))
    order = np.argsort(values, kind="stable")
    values, errors = values[order], errors[order]
    spectrum = Spectrum.of(values, errors, eigenspace_ends(values, errors), L.facts.ends)
    table = multipliers(job.bank, spectrum, job.tol)

    places = np.split(np.argsort(order), np.cumsum([rows.size for rows, _ in found]))
    batches = [
        Batch(xp.asarray(rows), xp.asarray(spectra.vectors), own.reshape(rows.shape))
        for (rows, spectra), own in zip(found, places)
    ]
    space = Space.of(L.matrix, L.coordinates)
    return Blockwise(space, values, batches, table, np.full(len(table), job.tol))
