"""A method for banks: split them into groups of bands, and give each group its own method."""

from collections.abc import Sequence

import numpy as np

from .._planning import Stages, Unsuited, as_part
from .combined import Combined, Piece
from .degrees import HOPELESS, POINTS, UNRESOLVED
from .job import EASY_DEGREE, RISK, SPLIT_HANDICAP, FilterJob

NAME = "bands apart"
SPREAD = 4  # polynomials whose degrees differ by less stay together


def estimate(job: FilterJob) -> float:
    if len(job.bank) == 1:
        raise Unsuited("there is one band")
    # Bands share the work of a polynomial, so a short one is never worth splitting.
    sorting = RISK * len(job.bank) * job.costs.sampling(POINTS[1])
    return SPLIT_HANDICAP * (sorting + EASY_DEGREE * job.costs.product(EASY_DEGREE))


def build(job: FilterJob, budget: float) -> Stages[Combined]:
    groups = _groups(job)
    jobs = [job.with_bands(group) for group in groups]
    seconds = [part.least_seconds() for part in jobs]
    copying = job.costs.passes(10 * len(job.bank))
    pieces = []
    for k, (group, part) in enumerate(zip(groups, jobs)):
        others = sum(seconds[:k] + seconds[k + 1 :]) + copying
        form, plan = yield from as_part(part.race(), others, SPLIT_HANDICAP)
        seconds[k] = plan.seconds
        pieces.append(Piece(form, plan, bands=group))
    return Combined(job.L, len(job.bank), pieces)


def _groups(job: FilterJob) -> Sequence[list[int]]:
    """Bands of one nature go together. The hardest come first, since they decide the cost.

    A group that no one method suits is split again in its turn.
    """
    degrees = job.rough_degrees(POINTS[1])
    is_polynomial = (degrees != UNRESOLVED) & (degrees != HOPELESS)
    is_power = np.isin(np.arange(len(degrees)), list(job.powers))
    natures = [~is_polynomial & ~is_power, ~is_polynomial & is_power, is_polynomial]
    if is_polynomial.all():
        is_short = degrees <= degrees.max() / SPREAD
        # A power cannot go through eigenvectors, which the others may need.
        natures = [~is_short, is_short] if is_short.any() else [~is_power, is_power]
    groups = [np.flatnonzero(nature).tolist() for nature in natures if nature.any()]
    if len(groups) > 1:
        return groups
    if is_polynomial.all() and degrees.max() <= EASY_DEGREE:
        raise Unsuited("the bands are alike")
    return [half.tolist() for half in np.array_split(groups[0], 2)]
