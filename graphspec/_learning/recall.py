"""What a fitted model keeps of its labels, so as to find them again on a graph that has changed."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from ..nn.losses import Labels, Task, logits_of, predictions
from . import storage
from .selection import Outcome

LEAST_FOUND = 0.5  # of the labels, or of their density: with fewer, the model is no longer itself
LEAST_WITNESSED = 0.5  # of the edges that were noted, if the names are mere numbers
AFFORDABLE = 0.02  # the loss of accuracy, or of R², at which it goes on without its labels
TRUSTED_LABELS = 100  # so many held-out labels count as much as the model's own estimate


class Recall(NamedTuple):
    """Numbers may name other nodes in another graph, so each label notes an edge as a witness."""

    labels: Labels
    names: Array  # of the labelled nodes, as text; empty if the graph had none
    witnesses: Array  # a neighbour of each, or ""
    density: float  # the share of the nodes that were labelled
    scores: Array  # the accuracy or R² to expect with the labels, and without

    @classmethod
    def of(cls, outcome: Outcome, names: list[Any] | None, edges: sp.csr_array) -> Self:
        labels, n = outcome.labels, edges.shape[0]
        texts = witnesses = np.zeros(0, str)
        if names is not None:
            texts = np.array([str(names[node]) for node in labels.nodes])
            others = _farthest_neighbours(edges, labels.nodes)
            witnesses = np.array(["" if k < 0 else str(names[k]) for k in others])
        return cls(labels, texts, witnesses, len(labels) / n, _scores(outcome))

    def found_in(self, names: list[Any] | None, edges: sp.csr_array) -> Labels:
        """The labels of the nodes that are still there, by their new places."""
        if names is None or not len(self.names):
            return self.labels[:0]
        places = {str(name): k for k, name in enumerate(names)}
        nodes, others = (
            np.array([places.get(text, -1) for text in texts.tolist()], int)
            for texts in (self.names, self.witnesses)
        )
        is_there, is_noted = nodes >= 0, (nodes >= 0) & (others >= 0)
        if is_noted.any() and np.char.isdecimal(self.names).all():
            is_joined = edges[nodes[is_noted], others[is_noted]] != 0
            if is_joined.mean() < LEAST_WITNESSED:
                return self.labels[:0]
        found = self.labels[is_there]
        return Labels(found.task, nodes[is_there], found.values, found.weights)

    def suffice(self, found: Labels, n: int) -> bool:
        return max(len(found) / len(self.labels), len(found) / n / self.density) >= LEAST_FOUND

    def reliance(self, labels: Labels, n: int) -> Array:
        """For each output, the share of the blend that spreads labels, beside that which does not.

        The first was weighed for labels as dense as the fitted ones. Far from any label it falls
        back on the usual prediction, so the second takes over as far as it is the better guess.
        """
        counts, fitted_counts = ((each.weights > 0).sum(axis=0) for each in (labels, self.labels))
        fitted_density = self.density * fitted_counts / len(self.labels)
        shortage = np.maximum(0, 1 - counts / n / (LEAST_FOUND * fitted_density))
        return np.where(counts > 0, 1 - shortage * self._skill_without_labels() ** 2, 0)

    def _skill_without_labels(self) -> float:
        """From 0, for no better than the usual prediction, to 1, for as good as with labels."""
        task, usual = self.labels.task, self.labels.usual
        chance = 0.0
        if task != "numbers":
            chance = _score(task, logits_of(task, usual)[None], usual[None], np.ones(1))
        with_labels, without = self.scores - chance
        return 1.0 if without >= with_labels else max(0.0, without) / max(with_labels, 1e-9)

    def require_dispensable(self, found: Labels) -> None:
        with_labels, without = self.scores
        if with_labels - without < AFFORDABLE:
            return
        figures = f"an accuracy of {without:.0%} without them, against {with_labels:.0%}"
        if self.labels.task == "numbers":
            figures = f"an R² of {without:.2f} without them, against {with_labels:.2f}"
        by = "the nodes' names"
        if len(self.names) and np.char.isdecimal(self.names).all():
            by += " and their neighbours, since mere numbers may name other nodes here"
        raise ValueError(
            "the graph or the features are not those that the model was fitted on, and only "
            f"{len(found):,} of its {len(self.labels):,} labels were found by {by}. "
            f"The fit suggests {figures} with them. Pass the known labels as y= (--labels). "
            f"{HAS_NONE}"
        )

    def describe(self) -> storage.Arrays:
        labels = self.labels
        arrays = {"nodes": labels.nodes, "values": labels.values, "weights": labels.weights}
        return arrays | {name: np.asarray(getattr(self, name)) for name in self._fields[1:]}

    @classmethod
    def rebuild(cls, task: Task, arrays: storage.Arrays) -> Self:
        labels = Labels(task, arrays["nodes"], arrays["values"], arrays["weights"])
        return cls(
            labels, arrays["names"], arrays["witnesses"], float(arrays["density"]), arrays["scores"]
        )


HAS_NONE = (
    "If this graph has none, say so with a y that is all unknown, such as y=[None] * n "
    "(--no-labels)"
)


def _farthest_neighbours(edges: sp.csr_array, nodes: Array) -> Array:
    """By their numbers, since unrelated graphs often join neighbouring ones. −1 stands for none."""
    rows = edges[nodes].tocoo()
    order = np.argsort(abs(rows.col - nodes[rows.row]), kind="stable")
    others = np.full(len(nodes), -1)
    others[rows.row[order]] = rows.col[order]
    return np.where(others == nodes, -1, others)


def _scores(outcome: Outcome) -> Array:
    """From the held-out labels, which may be few, and from the model's own probabilities."""
    task, held = outcome.ensemble.task, outcome.held
    is_unknown = np.ones(len(outcome.logits), bool)
    is_unknown[outcome.labels.nodes] = len(outcome.labels) == len(is_unknown)
    logits = outcome.logits[is_unknown], outcome.unlabelled_logits[is_unknown]
    believed = predictions(task, logits[0])
    own = np.array([_score(task, z, believed, np.ones(1)) for z in logits])
    if task == "numbers":  # its own predictions lack the noise
        own -= 1 - min(1.0, float(believed.var(axis=0).mean()))
    if not len(held.labels):
        return own
    truth = held.labels.values, held.labels.weights
    measured = np.array([_score(task, z, *truth) for z in (held.labelled, held.unlabelled)])
    trust = len(held.labels) / (len(held.labels) + TRUSTED_LABELS)
    return trust * measured + (1 - trust) * own


def _score(task: Task, logits: Array, truth: Array, weights: Array) -> float:
    """The accuracy to expect if the truth is these probabilities; or R², for a variance of 1."""
    if task == "classes":
        cells = truth[np.arange(len(truth)), logits.argmax(axis=1), None]
    elif task == "flags":
        cells = np.where(logits > 0, truth, 1 - truth)
    else:
        cells = 1 - (logits - truth) ** 2
    return float(np.average(cells, weights=np.broadcast_to(weights, cells.shape)))
