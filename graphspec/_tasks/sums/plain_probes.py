"""The trace and the diagonal of A = g(L) from a few plain probes, with a coarse filter.

For random signs z, entry i of z ∘ Az has the mean aᵢᵢ and the variance Σⱼ aᵢⱼ² over j ≠ i. Their
sum has twice the sum of those variances. That is itself a sum over all the nodes, so a few probes
are enough to know it.
"""

import math
from typing import Any

import numpy as np

from ..._backend import Array, from_gpu
from ..._errors import Refusal
from ..._filters import Filter
from ..._planning import Stages
from .job import PROBES_AT_ONCE, SumJob, Sums

WIDEST = 32  # probes at once
FEWEST_FOR_A_DIAGONAL = 24  # since each of its entries needs a standard error of its own
FIRST_SHARE = 1 / 300  # of the goal. It is enough while the mean of g is over 1% of its peak.
FILTER_SHARE = 1 / 5  # of the goal, once that mean is known
FINEST = 1e-11
# A few probes can miss a direction in which A is large. So many are allowed for, at g's peak.
HIDDEN_DIRECTIONS = 2
NUMBERS_AT_ONCE = 1 << 23


def filter_for(job: SumJob, tol: float, columns: int) -> Stages[tuple[Filter, float]]:
    """A filter for about so many columns, and the seconds that each takes."""
    form, plan = yield from job.filter_job(tol, columns).race()
    H = Filter(form, plan, True, job.L)
    return H, column_seconds(job, H, columns)


def column_seconds(job: SumJob, H: Filter, columns: int) -> float:
    """For a filter that was planned for so many columns."""
    # A plan's estimate counts the preparation too, and is 0 for a short polynomial.
    costs, degree = job.costs(columns), H._form.degree
    return max(degree * costs.product(degree) + costs.passes(6), H.plan.seconds) / columns


def by_plain_probes(
    job: SumJob, rng: np.random.Generator, most: int
) -> Stages[tuple[Sums | None, float]]:
    """The sums, or None if they need more probes than `most`; and a floor under mean g / max g.

    The first filter is coarse. If its error proves too large beside the result, a finer follows.
    """
    tol, mean = FIRST_SHARE * job.goal, 0.0
    while most >= PROBES_AT_ONCE and tol >= FINEST:
        try:
            H, seconds = yield from filter_for(job, tol, PROBES_AT_ONCE)
        except Refusal:  # the caller will ask for another, and report why that fails
            break
        found, mean, coarseness = yield from _probed(job, H, seconds, rng, most)
        if not coarseness:
            return found, mean
        tol = min(tol / 2 / coarseness, FILTER_SHARE * job.goal * max(mean, 1 / job.L.matrix.n))
    return None, mean


def _probed(
    job: SumJob, H: Filter, probe_seconds: float, rng: np.random.Generator, most: int
) -> Stages[tuple[Sums | None, float, float]]:
    """The third result is how many times too large the filter's error is, or 0 if it is not."""
    n, xp, bands = job.L.matrix.n, job.L.backend.xp, len(job.bank)
    certificate = H._form.certificate
    peaks = certificate.ceilings[:, None]
    if not ((peaks > 0) & (peaks < np.inf)).all():
        return None, 0.0, 0.0
    # All that follows is in units of each band's peak, so that squares neither overflow nor vanish.
    units = xp.asarray(peaks[..., None])
    entries = n if job.is_trace else 1  # in each number of the result
    bias = entries * (certificate.errors + certificate.dropped / certificate.ceilings)[:, None]
    widest = int(np.clip(NUMBERS_AT_ONCE // (bands * n), PROBES_AT_ONCE, WIDEST))

    sums, squares = xp.zeros((bands, n), H.dtype), xp.zeros((bands, n))
    count, needed, mean = 0, PROBES_AT_ONCE if job.is_trace else FEWEST_FOR_A_DIAGONAL, 0.0
    while needed <= most:
        yield (needed - count) * probe_seconds
        while count < needed:
            lines = min(math.ceil((needed - count) / PROBES_AT_ONCE), widest // PROBES_AT_ONCE)
            signs = random_signs(xp, rng, n, lines * PROBES_AT_ONCE)
            image = H @ signs
            image /= units
            sums += xp.einsum("kij,ij->ki", image, signs)
            squares += xp.einsum("kij,kij->ki", image, image.conj()).real
            count += signs.shape[1]
        means = from_gpu(sums) / count
        variances = np.maximum(from_gpu(squares) - count * abs(means) ** 2, 0) / (count - 1)
        if job.is_trace:
            means = means.sum(axis=1, keepdims=True)
            variances = 2 * (variances.sum(axis=1, keepdims=True) + HIDDEN_DIRECTIONS)

        # These are the squares of the result's norm, and of those of its two kinds of error.
        size, scatter = (abs(means) ** 2).sum(axis=1), variances.sum(axis=1)
        biases = means.shape[1] * bias[:, 0] ** 2
        least = np.sqrt(size) - 4 * np.sqrt(scatter / count) - np.sqrt(biases)
        mean = float(least.min()) / math.sqrt(means.shape[1]) / entries
        if not (scatter <= most * job.goal**2 * size).all():
            break
        if not (2 * biases <= job.goal**2 * size).all():
            squared = 2 * biases / (job.goal**2 * size).clip(1e-300)
            return None, mean, math.sqrt(squared.max())
        needed = math.ceil((scatter / (job.goal**2 * size - biases).clip(1e-300)).max())
        if needed <= count:
            with np.errstate(over="ignore"):  # the caller checks
                errors = peaks * np.sqrt(variances / count + bias**2)
                return Sums(peaks * means, errors, f"{count} probes"), mean, 0.0
    return None, mean, 0.0


def random_signs(xp: Any, rng: np.random.Generator, rows: int, columns: int) -> Array:
    """The host draws one bit for each, so every device has the same probes, for next to nothing."""
    packed = xp.asarray(np.frombuffer(rng.bytes(-(-rows * columns // 8)), np.uint8))
    signs = 2 * xp.unpackbits(packed)[: rows * columns].view(np.int8) - 1
    return signs.astype(np.float64).reshape(rows, columns)
