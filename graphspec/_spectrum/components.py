"""A method for eigenpairs: each small component by dense algebra, and the rest as a job of its own.

The spectrum of a graph is the union of those of its components, so the lowest keys of the two parts
are merged. Vectors are computed only for the pairs that are chosen.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats, from_gpu
from .._planning import PREFERRED, Plan, Stages, Unsuited
from .job import EigenJob, Solution
from .pieces import Components
from .request import TINY, Pairs, rank, settled
from .sharpening import is_blurred

NAME = "components"

Entries = tuple[Array, Array, Floats]  # rows, columns and values
_NO_ENTRIES = np.empty(0, int), np.empty(0, int), np.empty(0)


def estimate(job: EigenJob) -> float:
    matrix = job.L.matrix
    if job.L.comm.is_distributed:
        raise Unsuited("the matrix is distributed")
    if matrix.n <= matrix.policy.dense_nodes and matrix.longest_row:
        raise Unsuited("the matrix is small")
    return PREFERRED


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    request, n = job.request, job.L.matrix.n
    components = Components(job.L)
    values, errors, is_small = _small_spectra(components, job.L.matrix.policy.dense_nodes)
    small_rows, other_rows = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    if not len(small_rows):
        raise Unsuited("no component is small")
    detail = f"{len(np.unique(components.labels[small_rows])):,} by dense algebra"
    values, errors = values[small_rows], errors[small_rows]

    rest = Pairs(np.empty(0), np.empty(0), np.empty((0, 0)))
    parts: tuple[Plan, ...] = ()
    if len(other_rows):
        rest, plan = yield from _job_on(job, components, other_rows, values).race()
        parts = (plan,)
        if len(rest.values) < len(other_rows):  # beyond its last pair, nothing is known
            horizon = (request.key(rest.values) + rest.errors).max()
            is_near = request.key(values) - errors <= horizon
            small_rows, values, errors = small_rows[is_near], values[is_near], errors[is_near]

    from_rest = len(rest.values)
    values, errors = np.append(rest.values, values), np.append(rest.errors, errors)
    order, count, *_ = rank(job.L, *settled(job.L, Pairs(values, errors, None)), request)
    values, errors, chosen = values[order], errors[order], order[:count]
    job.require_memory(len(chosen))

    is_zero = (values[:count] == 0) & (errors[:count] == 0)
    if is_zero.sum() < job.null.size:  # all of them come in their usual order, the largest first
        is_zero[:] = False
    in_small = np.flatnonzero((chosen >= from_rest) & ~is_zero)
    places = small_rows[chosen[in_small] - from_rest]
    entries = list(_entries(components, places, in_small))
    if is_zero.any():
        null = job.null.sparse_vectors().tocoo()
        entries.append((null.row, np.flatnonzero(is_zero)[null.col], null.data))
    rows, columns, data = map(np.concatenate, zip(_NO_ENTRIES, *entries))
    vectors = sp.csc_array((data, (rows, columns)), shape=(n, count))
    if job.takes_sparse and not from_rest:
        return Solution(Pairs(values, errors, vectors), detail)

    vectors = vectors.toarray("C")
    in_rest = np.flatnonzero((chosen < min(from_rest, rest.vectors.shape[1])) & ~is_zero)
    vectors[np.ix_(other_rows, in_rest)] = from_gpu(rest.vectors)[:, chosen[in_rest]]
    return Solution(Pairs(values, errors, job.L.backend.xp.asarray(vectors)), detail, parts)


def _small_spectra(components: Components, most_rows: int) -> tuple[Floats, Floats, Array]:
    """Values, errors, and which rows have them. A component's k-th value stands at its k-th row.

    One whose values lie too far apart to keep their digits is left to a method that can sharpen
    them.
    """
    n = len(components.labels)
    values, errors, is_small = np.empty(n), np.empty(n), np.zeros(n, bool)
    is_chosen = components.sizes <= max(1, most_rows)
    for batch, spectra in components.all_spectra(is_chosen, with_vectors=False):
        radii = np.abs(spectra.values).max(axis=1, keepdims=True)
        is_sharp = ~(is_blurred(spectra.values, radii) & (spectra.errors > TINY)).any(axis=1)
        values[batch], errors[batch] = spectra.values, spectra.errors
        is_small[batch[is_sharp]] = True
    return values, errors, is_small


def _job_on(job: EigenJob, components: Components, rows: Array, taken: Floats) -> EigenJob:
    """For the other rows, beside the values that are taken already."""
    request = job.request
    if request.k is not None:
        # No eigenvalue of a Laplacian comes before a zero.
        is_floor = request.is_lowest and job.L.facts.is_laplacian
        certain = int(np.count_nonzero(taken == 0)) if is_floor else 0
        request = request._replace(k=min(max(1, request.k - certain), len(rows)))
    expected_pairs = job.expected_pairs - np.count_nonzero(request.key(taken) <= request.last_key)
    return dataclasses.replace(
        job,
        L=components.operator_on(rows),
        request=request,
        takes_sparse=False,
        expected_pairs=max(0.0, float(expected_pairs)),
    )


def _entries(components: Components, places: Array, columns: Array) -> Iterator[Entries]:
    """Of the vectors of the values that stand in these rows' places, for these columns."""
    column_at = np.full(len(components.labels), -1)
    column_at[places] = columns
    is_needed = np.bincount(components.labels[places], minlength=components.count) > 0
    for batch, spectra in components.all_spectra(is_needed, with_vectors=True):
        assert spectra.vectors is not None
        component, k = np.nonzero(column_at[batch] >= 0)
        own_columns = column_at[batch[component, k]].repeat(batch.shape[1])
        yield batch[component].ravel(), own_columns, spectra.vectors[component, :, k].ravel()
