"""Weighing candidates by their loss on labels that they did not see. This also calibrates them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._backend import Array
from ..nn.losses import Labels, Targets

# Penalties, in units of summed loss. With few labels, they keep the blend near the expected one.
SCALE_PENALTY = 4.0  # for changing its confidence, or its offset
DIRECTION_PENALTY = 15.0  # for changing its proportions
ENTRY_PENALTY = 1.5  # for bringing in a candidate that was not expected
RESTART_PENALTY = 5.0  # for starting from such a candidate alone
LOSS_FLOOR = 1e-6  # keeps the logarithm of a perfect fit's squared error finite
# With fewer held-out labels for each output, an offset for each would fit noise.
LABELS_FOR_AN_OFFSET = 30
TURNS = 2
MOST_SEPARATE = 16  # so many labels or quantities each get a blend of their own


class Blend(NamedTuple):
    """offset + Σ weight · (a candidate's logits)."""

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
        return _blend_each_output(logits, held, base, expected)
    expected_weights = np.array([expected.get(name, 0.0) for name in logits])
    if not len(held) or not logits:
        return Blend(dict(zip(logits, expected_weights.tolist())), base)

    starts, penalties = [], []
    if expected_weights.any():
        starts.append(expected_weights)
        penalties.append(0.0)
    is_minor = expected_weights <= expected_weights.max() / 2
    for alone in np.eye(len(logits))[is_minor]:
        starts.append(sum(expected.values()) * alone)
        penalties.append(RESTART_PENALTY)

    # The offset moves freely if there are labels enough, and otherwise only along `base`.
    shifts = np.eye(len(base)) if len(held) >= LABELS_FOR_AN_OFFSET * len(base) else base[None]
    stack = np.stack(list(logits.values()))
    results = [_best_near(start, stack, held, base, shifts) for start in starts]
    shares = softmax([-result.fun - penalty for result, penalty in zip(results, penalties)])
    average = shares @ [result.x for result in results]
    weights, moves = np.split(average, [len(logits)])
    return Blend(dict(zip(logits, weights.tolist())), base + moves @ shifts)


def cross_fitted(
    logits: dict[str, Array], held: Labels, base: Array, expected: dict[str, float]
) -> Array:
    """For each held-out node, the logits of a blend that was weighed without its label."""
    found = np.empty(held.values.shape)
    turns = np.empty(len(held), int)  # dealt class by class, so that each turn has a like share
    turns[held.values.argmax(axis=1).argsort(kind="stable")] = np.arange(len(held)) % TURNS
    for turn in range(min(TURNS, len(held))):
        rest = turns != turn
        blend = fit_blend({name: z[rest] for name, z in logits.items()}, held[rest], base, expected)
        found[~rest] = blend({name: z[~rest] for name, z in logits.items()})
    return found


def _blend_each_output(
    logits: dict[str, Array], held: Labels, base: Array, expected: dict[str, float]
) -> Blend:
    """A separate blend for each label or quantity, from the nodes at which it is known."""
    parts = []
    for j, known in enumerate(held.weights.T > 0):
        column = {name: z[known, j, None] for name, z in logits.items()}
        parts.append(fit_blend(column, held[known].output(j), base[j, None], expected))
    weights = {name: np.array([part.weights[name] for part in parts]) for name in logits}
    return Blend(weights, np.hstack([part.offset for part in parts]))


def _best_near(start: Array, stack: Array, held: Labels, base: Array, shifts: Array) -> Any:
    """SciPy's result for the weights w and the moves m, one after the other, that minimise

        (the summed loss of Σₖ wₖ stack[k] + base + m @ shifts)
        + SCALE_PENALTY · (c − log c + ‖m‖² / 2)
        + DIRECTION_PENALTY · ‖w − c · start‖² / 2
        + ENTRY_PENALTY · (the sum of the wₖ that start at 0).

    The confidence c = ⟨w, start⟩ / ‖start‖² is 1 at the start. Its logarithm keeps a few unlucky
    labels from silencing every candidate. `stack` has shape (candidates, nodes, outputs).
    """
    along = start / (start @ start)
    entry = np.where(start == 0, ENTRY_PENALTY, 0.0)
    targets = Targets(np, held)

    def objective(flat: Array) -> tuple[float, Array]:
        weights, moves = flat[: len(start)], flat[len(start) :]
        loss, gradient = targets(np.tensordot(weights, stack, 1) + base + moves @ shifts)
        if held.task == "numbers":  # Gaussian noise, of whatever size fits best
            gradient = gradient / (loss + LOSS_FLOOR) / 2
            loss = np.log(loss + LOSS_FLOOR) / 2
        d_loss = np.hstack([np.tensordot(stack, gradient, 2), shifts @ gradient.sum(axis=0)])

        confidence = along @ weights
        across = weights - confidence * start
        penalty = SCALE_PENALTY * (confidence - np.log(confidence) + moves @ moves / 2)
        penalty += DIRECTION_PENALTY / 2 * across @ across + entry @ weights
        d_weights = SCALE_PENALTY * (1 - 1 / confidence) * along
        d_weights = d_weights + DIRECTION_PENALTY * across + entry
        d_penalty = np.hstack([d_weights, SCALE_PENALTY * moves])
        return len(held) * loss + penalty, len(held) * d_loss + d_penalty

    # These lower bounds keep the confidence above 0, where its logarithm is defined.
    bounds = [(weight / 1000, None) for weight in start] + [(None, None)] * len(shifts)
    first = np.append(start, np.zeros(len(shifts)))
    return minimize(objective, first, jac=True, bounds=bounds, options={"ftol": 1e-7})
