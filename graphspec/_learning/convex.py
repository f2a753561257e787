"""The candidates that are linear models, each on one view of the features."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.optimize import minimize

from .._backend import Array
from ..nn.losses import Labels, Targets, softmax


class Linear(NamedTuple):
    view: str
    penalty: float  # of the ridge


SMOOTHED = "regression on smoothed features"  # which for classes goes on to self-training
OWN = "regression on own features"
AROUND = "regression with neighbours' means"
CLOSELY_AROUND = AROUND + ", lightly penalised"  # for quantities, which have less noise
DEGREES = "regression on degree profiles"
CURVED = "regression on random features"
LINEAR = {
    SMOOTHED: Linear("smoothed", 0.1),
    OWN: Linear("own", 0.1),
    AROUND: Linear("around", 3.0),
    CLOSELY_AROUND: Linear("around", 0.1),
    DEGREES: Linear("counts", 0.3),
    CURVED: Linear("curved", 0.08),
}
REGRESSION_STEPS = 60  # the most that L-BFGS takes

SELF_TRAINING_ROUNDS = 3
SELF_TRAINING_STEPS = 8  # few, since each round starts from the last
SELF_TRAINING_NODES = 1500  # a sample, so that a large graph costs no more
SELF_TRAINING_PENALTY = 0.3
GUESSES_PER_CLASS = 10  # all the guesses together weigh as much as so many labels in each class
GUESS_SHARPNESS = 3.0  # the standard deviation of the guesses' logits


class Candidate(NamedTuple):
    """A model fitted on some labels. Its logits are relative to those of the usual prediction."""

    logits: Array  # with a root mean square of 1 over all nodes, so that weights are comparable
    size: float  # what they were divided by for that
    matrix: Array = None  # a linear model's coefficients

    @classmethod
    def of(cls, logits: Array, nodes: Array, matrix: Array = None) -> "Candidate":
        size = max(float(np.sqrt(np.mean(logits**2, dtype=float))), 1e-6)
        return cls((logits[nodes] / size).astype(np.float32), size, matrix)


def coefficients(name: str, x: Array, labels: Labels, base: Array) -> Array:
    """Of the model of this name, for its view x. Its logits are to be added to `base`."""
    start = np.zeros((x.shape[1], len(base)))
    matrix = _regression(
        x[labels.nodes], labels, base, LINEAR[name].penalty, start, REGRESSION_STEPS
    )
    if name == SMOOTHED and labels.task == "classes":
        # With the constant column, the largest class would go on growing.
        matrix = np.pad(_self_trained(x[:, :-1], labels, base, matrix[:-1]), [(0, 1), (0, 0)])
    return matrix


def _self_trained(x: Array, labels: Labels, base: Array, matrix: Array) -> Array:
    """Refit on its own sharpened guesses, which moves the boundaries into gaps between clusters."""
    sample = np.random.default_rng(0).permutation(len(x))[:SELF_TRAINING_NODES]
    nodes = np.concatenate([labels.nodes, sample])
    guess_weight = GUESSES_PER_CLASS * len(base) / len(sample)
    weights = np.append(labels.weights, np.full(len(sample), guess_weight))
    for _ in range(SELF_TRAINING_ROUNDS):
        logits = x[sample] @ matrix
        guesses = softmax(base + GUESS_SHARPNESS * logits / (logits.std() or 1))
        both = Labels("classes", nodes, np.vstack([labels.values, guesses]), weights[:, None])
        matrix = _regression(
            x[nodes], both, base, SELF_TRAINING_PENALTY, matrix, SELF_TRAINING_STEPS
        )
    return matrix


def _regression(
    x: Array, labels: Labels, base: Array, penalty: float, start: Array, steps: int
) -> Array:
    """The W that minimises (the summed loss of base + x W) + penalty · ‖W‖² / 2, by L-BFGS."""
    targets = Targets(np, labels)
    x = x.astype(np.float64, order="F")

    # L-BFGS runs on SciPy's BLAS, so the products do too. NumPy has a BLAS of its own, and when the
    # two take turns, each waits for the other's threads to stop spinning.
    def objective(flat: Array) -> tuple[float, Array]:
        loss, gradient = targets(base + dgemm(1.0, x, flat.reshape(start.shape)))
        value = len(x) * loss + penalty / 2 * np.square(flat).sum()
        return value, dgemm(len(x), x, gradient, trans_a=True).ravel() + penalty * flat

    options = {"maxiter": steps, "ftol": 1e-6}
    result = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(start.shape)
