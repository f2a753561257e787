"""The candidates that spread the known labels themselves, and so need no training."""

import functools
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._backend import Array, from_gpu
from .._filters import ChebyshevFilter, Filter, prepare_filter
from .._operators import Operator
from ..nn.losses import Labels, logits_of
from ..responses import pagerank, power
from .views import opposer


class Reach(NamedTuple):
    """How far label propagation carries a label."""

    restart: float  # personalised PageRank's probability
    doubt: float  # labels that weigh less around a node than this share of the mean say little


# Model files hold these names, so each keeps its meaning.
NEAR, WIDE, FAR = (f"label propagation at {restart}" for restart in (0.5, 0.1, 0.01))
POISSON = "Poisson learning"
HIGH_PASS = "high-pass propagation"  # for neighbours that differ
REACHES = {
    NEAR: Reach(0.5, doubt=0.3),
    WIDE: Reach(0.1, doubt=0.003),
    FAR: Reach(0.01, doubt=0.003),
}

UNCERTAINTY = 0.05  # even a unanimous neighbourhood leaves so much to the usual prediction
POISSON_SHIFT = 1e-4  # it stops the potential across a very weak edge from drowning the rest


class Propagation:
    """On one graph. Logits are relative to those of the `usual` prediction."""

    def __init__(self, graph: Operator, usual: Array) -> None:
        self._graph = graph
        self._usual = usual

    def logits(self, names: Collection[str], labels: Labels) -> dict[str, Array]:
        found = self._by_pagerank(labels) if REACHES.keys() & names else {}
        if POISSON in names:
            found[POISSON] = self._by_poisson(labels)
        if HIGH_PASS in names:
            departures = labels.weights * (labels.values - self._usual)
            found[HIGH_PASS] = self._opposed(self._placed(labels, departures))
        return {name: found[name] for name in names}

    def _by_pagerank(self, labels: Labels) -> dict[str, Array]:
        """At each reach, the logits of (H w y + doubt · usual) / (H w + doubt).

        H is personalised PageRank, and y and w are the labels and their weights. So this is the
        mean of the labels around a node, or the usual prediction where few reach it.
        """
        usual, found = self._usual, {}
        seeds = self._placed(labels, np.hstack([labels.weights * labels.values, labels.weights]))
        # Undivided, a label would spread in proportion to the root of its node's degree.
        seeds /= np.sqrt(np.maximum(np.diff(self._edges.indptr), 1))[:, None]
        for (name, reach), band in zip(REACHES.items(), self._pageranks @ seeds):
            sums = band[:, : len(usual)]
            totals = np.maximum(band[:, len(usual) :], 0)
            if labels.task != "numbers":  # the filter's error must not take them out of [0, 1]
                sums = sums.clip(0, totals)
            doubt = reach.doubt * totals.mean(axis=0) + UNCERTAINTY * totals + 1e-30
            means = (sums + doubt * usual) / (totals + doubt)
            found[name] = logits_of(labels.task, means) - logits_of(labels.task, usual)
        # From afar the best connected labels lead everywhere, and only departures tell.
        found[FAR] -= found[FAR].mean(axis=0)
        return found

    def _by_poisson(self, labels: Labels) -> Array:
        """The potential u with (D − A) u = Σ w (y − ȳ) δ (Calder and others, 2020).

        ȳ is the mean label in each component, so that its sources balance its sinks.
        """
        count, parts = self._components
        own = parts[labels.nodes]
        members = sp.csr_array((np.ones(len(own)), (own, np.arange(len(own)))), (count, len(own)))
        means = members @ (labels.weights * labels.values) / (members @ labels.weights + 1e-30)
        sources = self._placed(labels, labels.weights * (labels.values - means[own]))
        roots = from_gpu(self._graph.facts.null_vector)[:, None]  # of the degrees, up to a factor
        roots = roots / roots.max()
        u = self._inverse @ (sources / roots) / roots

        # The potential has a spike at each label, so each node's is levelled off at the usual size.
        sizes = np.linalg.norm(u, axis=1, keepdims=True)
        is_reached = (members @ abs(sources[labels.nodes]).sum(axis=1) > 1e-6)[parts]
        if not is_reached.any():
            return np.zeros(u.shape)
        u /= np.hypot(sizes, np.median(sizes[is_reached])) + 1e-300
        return (u - u[is_reached].mean(axis=0)) * is_reached[:, None]

    def _placed(self, labels: Labels, rows: Array) -> Array:
        signal = np.zeros((self._graph.shape[0], rows.shape[1]))
        signal[labels.nodes] = rows
        return signal

    @functools.cached_property
    def _edges(self) -> sp.csr_array:
        return self._graph.tocsr()

    @functools.cached_property
    def _components(self) -> tuple[int, Array]:
        count, parts = connected_components(self._edges, connection="strong")
        return count, parts

    @functools.cached_property
    def _pageranks(self) -> Filter:
        return ChebyshevFilter([pagerank(each.restart) for each in REACHES.values()], self._graph)

    @functools.cached_property
    def _inverse(self) -> Filter:
        return prepare_filter(power(-1, POISSON_SHIFT), self._graph, tol=1e-4)

    @functools.cached_property
    def _opposed(self) -> Callable[[Array], Array]:
        return opposer(self._graph)
