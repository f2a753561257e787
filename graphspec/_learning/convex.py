"""The cheap candidates: label propagation, and linear models on views of the features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._backend import Array
from .._filters import ChebyshevFilter
from .._operators import Operator
from ..nn.losses import Labels, Targets, logits_of, softmax
from ..responses import pagerank
from .views import Views, opposer

# Label propagation's restart probability, and its doubt: where the weight of the labels around a
# node is under this share of the mean, they say little.
REACHES = {"near": (0.5, 0.3), "nearest": (0.3, 1e-4), "wide": (0.1, 0.003), "far": (0.01, 0.003)}
ALTERNATING = "alternating"  # label propagation for neighbours that differ
PENALTIES = {
    "smoothed": (0.1,), "own": (0.1, 3.0), "around": (0.1, 3.0), "counts": (0.3,),
    "opposed": (1.0,), "curved": (0.03, 1.0),
}  # fmt: skip
# Self-training: its rounds, the nodes that it sees, and how many labels those count as in a class.
ROUNDS, SAMPLE, GUESSES, CONFIDENCE = 3, 3000, 10, 3.0
SELF_PENALTY = 0.3
UNCERTAINTY = 0.05  # even a unanimous neighbourhood leaves so much to the usual prediction


class Candidate(NamedTuple):
    """A model fitted on some labels. Its logits are relative to those of the usual prediction."""

    logits: Array  # with a root mean square of 1 over all nodes, so that weights are comparable
    size: float  # what they were divided by for that
    view: str = ""
    matrix: Array = None

    @classmethod
    def of(cls, logits: Array, nodes: Array, view: str = "", matrix: Array = None) -> "Candidate":
        size = max(float(np.sqrt(np.mean(logits**2, dtype=float))), 1e-6)
        return cls((logits[nodes] / size).astype(np.float32), size, view, matrix)


Fit = tuple[Labels, Any]  # the labels to learn from, and the nodes to predict


def fit_all(
    graph: Operator, views: Views, names: list[str], fits: list[Fit], usual: Array
) -> list[dict[str, Candidate]]:
    """Every candidate by name, for each of several sets of labels."""
    found: list[dict[str, Candidate]] = [{} for _ in fits]
    spread = ChebyshevFilter([pagerank(restart) for restart, _ in REACHES.values()], graph)
    opposed = opposer(graph)
    sizes = np.sqrt(np.maximum(np.diff(graph.tocsr().indptr), 1))[:, None]
    for (labels, nodes), table in zip(fits, found):
        for name, logits in zip(REACHES, _propagated(spread, sizes, labels, usual)):
            table[name] = Candidate.of(logits, nodes)
        seeds = np.zeros((len(sizes), len(usual)))
        seeds[labels.nodes] = labels.weights * (labels.values - usual)
        table[ALTERNATING] = Candidate.of(opposed(seeds), nodes)
    for name in names:
        x = views[name]
        for (labels, nodes), table in zip(fits, found):
            for key, matrix in _linear_models(name, x, labels, logits_of(labels.task, usual)):
                table[key] = Candidate.of(x @ matrix.astype(x.dtype), nodes, name, matrix)
    return found


def _propagated(
    spread: ChebyshevFilter, sizes: Array, labels: Labels, usual: Array
) -> Iterator[Array]:
    """At each reach, the mean of the labels around a node, or the usual one where few reach it."""
    outputs = len(usual)
    seeds = np.zeros((len(sizes), outputs + labels.weights.shape[1]))
    seeds[labels.nodes] = np.hstack([labels.weights * labels.values, labels.weights])
    # A label spreads in proportion to the root of its node's degree, unless `sizes` undoes that.
    for (name, (_, share)), band in zip(REACHES.items(), spread @ (seeds / sizes)):
        sums, totals = band[:, :outputs], np.maximum(band[:, outputs:], 0)
        if labels.task != "numbers":
            sums = sums.clip(0, totals)
        doubt = share * totals.mean(axis=0) + UNCERTAINTY * totals + 1e-30
        means = (sums + doubt * usual) / (totals + doubt)
        logits = logits_of(labels.task, means) - logits_of(labels.task, usual)
        # From afar, the best connected labels lead everywhere, and only departures from that tell.
        yield logits - (name == "far") * logits.mean(axis=0)


def _linear_models(name: str, x: Array, labels: Labels, base: Array) -> Iterator[tuple[str, Array]]:
    matrix = np.zeros((x.shape[1], len(base)))
    for penalty in sorted(PENALTIES[name], reverse=True):
        matrix = _regression(x[labels.nodes], labels, base, penalty, matrix, 60)
        yield f"{name} {penalty:g}", matrix
    if name == "smoothed" and labels.task == "classes":
        # With the constant column, the largest class would go on growing.
        matrix = _self_trained(x[:, :-1], labels, base, matrix[:-1])
        yield "self-trained", np.pad(matrix, [(0, 1), (0, 0)])


def _self_trained(x: Array, labels: Labels, base: Array, matrix: Array) -> Array:
    """Refit on its own sharpened guesses, which moves the boundaries into gaps between clusters."""
    sample = np.random.default_rng(0).permutation(len(x))[:SAMPLE]
    nodes = np.concatenate([labels.nodes, sample])
    weights = np.append(labels.weights, np.full(len(sample), GUESSES * len(base) / len(sample)))
    for _ in range(ROUNDS):
        logits = x[sample] @ matrix
        guesses = softmax(base + CONFIDENCE * logits / (logits.std() or 1))
        both = Labels("classes", nodes, np.vstack([labels.values, guesses]), weights[:, None])
        matrix = _regression(x[nodes], both, base, SELF_PENALTY, matrix, 8)
    return matrix


def _regression(
    x: Array, labels: Labels, base: Array, penalty: float, start: Array, steps: int
) -> Array:
    """The matrix that minimises the labels' summed loss plus penalty · ‖matrix‖² / 2."""
    targets, x = Targets(np, labels), x.astype(np.float64)

    def objective(flat: Array) -> tuple[float, Array]:
        loss, gradient = targets(base + x @ flat.reshape(start.shape))
        value = len(x) * loss + penalty / 2 * flat @ flat
        return value, len(x) * (x.T @ gradient).ravel() + penalty * flat

    options = {"maxiter": steps, "ftol": 1e-6}
    result = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(start.shape)
