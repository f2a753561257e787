"""Weighing candidates by their loss on labels that they did not see. This also calibrates them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._backend import Array
from ..nn.losses import Labels, Targets

# Costs in units of summed loss. With few labels, they keep the blend near the expected one.
SCALING = 4.0  # of changing its confidence, or its offset
TURNING = 15.0  # of changing its proportions
ENTERING = 1.5  # of bringing in a candidate that was not expected
REPLACING = 5.0  # of starting from such a candidate alone
# With fewer held-out labels for each output, an offset for each would fit noise.
LABELS_FOR_AN_OFFSET = 30
MOST_SEPARATE = 16  # so many labels or quantities each get a blend of their own


class Blend(NamedTuple):
    weights: dict[str, Array]  # one for all outputs, or one for each
    offset: Array

    def __call__(self, logits: dict[str, Array]) -> Array:
        return self.offset + sum(weight * logits[name] for name, weight in self.weights.items())


def fit_blend(
    logits: dict[str, Array], held: Labels, base: Array, expected: dict[str, float]
) -> Blend:
    """`logits` are each candidate's for the held-out nodes, to be added to `base`.

    It may be that the expected candidates are useless here, so each of the others gets to take
    their place. The blends from these starts are averaged by how well they explain the labels.
    """
    if held.task != "classes" and 1 < len(base) <= MOST_SEPARATE:
        parts = []
        for j, known in enumerate(held.weights.T > 0):
            own = {name: z[known, j, None] for name, z in logits.items()}
            parts.append(fit_blend(own, held[known].output(j), base[j, None], expected))
        weights: Array = {k: np.array([part.weights[k] for part in parts]) for k in logits}
        return Blend(weights, np.hstack([part.offset for part in parts]))
    start = np.array([expected.get(name, 0.0) for name in logits])
    if not len(held):
        return Blend(dict(zip(logits, start.tolist())), base)
    others = [*sum(expected.values()) * np.eye(len(start))[start <= start.max() / 2]]
    starts, surprises = [start, *others], [0.0] + [REPLACING] * len(others)
    if not start.any():
        starts, surprises = others, surprises[1:]
    shifts = np.eye(len(base)) if len(held) >= LABELS_FOR_AN_OFFSET * len(base) else base[None]
    stack = np.stack([*logits.values()])
    results = [_best_near(start, stack, held, base, shifts) for start in starts]
    shares = softmax([-result.fun - surprise for result, surprise in zip(results, surprises)])
    weights, moves = np.split(shares @ [result.x for result in results], [len(start)])
    return Blend(dict(zip(logits, weights.tolist())), base + moves @ shifts)


def _best_near(start: Array, stack: Array, held: Labels, base: Array, shifts: Array) -> Any:
    """The candidates' weights, and how far the offset moves along each row of `shifts`."""
    along, entry, targets = start / (start @ start), ENTERING * (start == 0), Targets(np, held)

    def objective(flat: Array) -> tuple[float, Array]:
        weights, moves = flat[: len(start)], flat[len(start) :]
        loss, gradient = targets(np.tensordot(weights, stack, 1) + base + moves @ shifts)
        if held.task == "numbers":  # Gaussian noise, of whatever size fits best
            loss, gradient = np.log(loss + 1e-6) / 2, gradient / (loss + 1e-6) / 2
        confidence = along @ weights
        turn = weights - confidence * start
        # The logarithm keeps a few unlucky labels from silencing every candidate.
        cost = SCALING * (confidence - np.log(confidence) + moves @ moves / 2)
        cost += TURNING / 2 * turn @ turn + entry @ weights
        pulls = SCALING * (1 - 1 / confidence) * along + TURNING * turn + entry, SCALING * moves
        slopes = np.tensordot(stack, gradient, 2), shifts @ gradient.sum(axis=0)
        return len(held) * loss + cost, len(held) * np.hstack(slopes) + np.hstack(pulls)

    bounds = [(weight / 1000, None) for weight in start] + [(None, None)] * len(shifts)
    first = np.append(start, np.zeros(len(shifts)))
    return minimize(objective, first, jac=True, bounds=bounds, options={"ftol": 1e-7})
