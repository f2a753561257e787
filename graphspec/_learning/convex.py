"""The cheap candidates: label propagation, and linear models on views of the features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.optimize import minimize

from .._backend import Array
from .._filters import ChebyshevFilter
from .._operators import Operator
from ..nn.losses import Labels, Targets, logits_of, softmax
from ..responses import pagerank
from .views import Views, opposer


class Reach(NamedTuple):
    """How far label propagation carries a label."""

    restart: float  # personalised PageRank's probability
    doubt: float  # labels that weigh less around a node than this share of the mean say little


REACHES = {
    "near": Reach(restart=0.5, doubt=0.3),
    "nearest": Reach(restart=0.3, doubt=1e-4),
    "wide": Reach(restart=0.1, doubt=0.003),
    "far": Reach(restart=0.01, doubt=0.003),
}
UNCERTAINTY = 0.05  # even a unanimous neighbourhood leaves so much to the usual prediction
ALTERNATING = "alternating"  # label propagation for neighbours that differ

# The ridge penalties for each view. Each gives one candidate.
PENALTIES = {
    "smoothed": (0.1,),
    "own": (0.1, 3.0),
    "around": (0.1, 3.0),
    "counts": (0.3,),
    "opposed": (1.0,),
    "curved": (0.03, 1.0),
}
REGRESSION_STEPS = 60  # the most that L-BFGS takes

SELF_TRAINING_ROUNDS = 3
SELF_TRAINING_STEPS = 8  # few, since each round starts from the last
SELF_TRAINING_NODES = 3000  # a sample, so that a large graph costs no more
SELF_TRAINING_PENALTY = 0.3
GUESSES_PER_CLASS = 10  # all the guesses together weigh as much as so many labels in each class
GUESS_SHARPNESS = 3.0  # the standard deviation of the guesses' logits


class Candidate(NamedTuple):
    """A model fitted on some labels. Its logits are relative to those of the usual prediction."""

    logits: Array  # with a root mean square of 1 over all nodes, so that weights are comparable
    size: float  # what they were divided by for that
    view: str = ""  # that a linear model reads; label propagation has none
    matrix: Array = None  # a linear model's coefficients

    @classmethod
    def of(cls, logits: Array, nodes: Array, view: str = "", matrix: Array = None) -> "Candidate":
        size = max(float(np.sqrt(np.mean(logits**2, dtype=float))), 1e-6)
        return cls((logits[nodes] / size).astype(np.float32), size, view, matrix)


class Fit(NamedTuple):
    labels: Labels  # to learn from
    nodes: Any  # to predict


def fit_all(
    graph: Operator, views: Views, names: list[str], fits: list[Fit], usual: Array
) -> list[dict[str, Candidate]]:
    """Every candidate by name, for each of several sets of labels."""
    found: list[dict[str, Candidate]] = [{} for _ in fits]
    bank = ChebyshevFilter([pagerank(reach.restart) for reach in REACHES.values()], graph)
    opposed = opposer(graph)
    root_degrees = np.sqrt(np.maximum(np.diff(graph.tocsr().indptr), 1))[:, None]
    for (labels, nodes), table in zip(fits, found):
        for name, logits in zip(REACHES, _propagated(bank, root_degrees, labels, usual)):
            table[name] = Candidate.of(logits, nodes)
        seeds = np.zeros((len(root_degrees), len(usual)))
        seeds[labels.nodes] = labels.weights * (labels.values - usual)
        table[ALTERNATING] = Candidate.of(opposed(seeds), nodes)
    for name in names:
        x = views[name]
        for (labels, nodes), table in zip(fits, found):
            for key, matrix in _linear_models(name, x, labels, logits_of(labels.task, usual)):
                table[key] = Candidate.of(x @ matrix.astype(x.dtype), nodes, name, matrix)
    return found


def _propagated(
    bank: ChebyshevFilter, root_degrees: Array, labels: Labels, usual: Array
) -> Iterator[Array]:
    """At each reach, the logits of (H w y + doubt · usual) / (H w + doubt), less the usual ones.

    H is personalised PageRank, and y and w are the labels and their weights. So this is the mean of
    the labels around a node, or the usual prediction where few reach it.
    """
    outputs = len(usual)
    seeds = np.zeros((len(root_degrees), outputs + labels.weights.shape[1]))
    seeds[labels.nodes] = np.hstack([labels.weights * labels.values, labels.weights])
    # Undivided, a label would spread in proportion to the root of its node's degree.
    bands = bank @ (seeds / root_degrees)
    for (name, reach), band in zip(REACHES.items(), bands):
        sums = band[:, :outputs]
        totals = np.maximum(band[:, outputs:], 0)
        if labels.task != "numbers":  # the filter's error must not take a probability out of [0, 1]
            sums = sums.clip(0, totals)
        doubt = reach.doubt * totals.mean(axis=0) + UNCERTAINTY * totals + 1e-30
        means = (sums + doubt * usual) / (totals + doubt)
        logits = logits_of(labels.task, means) - logits_of(labels.task, usual)
        if name == "far":
            # From afar the best connected labels lead everywhere, and only departures tell.
            logits = logits - logits.mean(axis=0)
        yield logits


def _linear_models(name: str, x: Array, labels: Labels, base: Array) -> Iterator[tuple[str, Array]]:
    """Each model's name and coefficients. A weaker penalty starts from a stronger one's result."""
    matrix = np.zeros((x.shape[1], len(base)))
    for penalty in sorted(PENALTIES[name], reverse=True):
        matrix = _regression(x[labels.nodes], labels, base, penalty, matrix, REGRESSION_STEPS)
        yield f"{name} {penalty:g}", matrix
    if name == "smoothed" and labels.task == "classes":
        # With the constant column, the largest class would go on growing.
        matrix = _self_trained(x[:, :-1], labels, base, matrix[:-1])
        yield "self-trained", np.pad(matrix, [(0, 1), (0, 0)])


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
