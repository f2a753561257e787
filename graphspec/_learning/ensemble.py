"""A fitted model of nodes: networks that vote, with linear models and spread labels."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import Array, from_gpu
from .._operators import Operator
from ..nn.layer import Sequential
from ..nn.losses import Labels, Task, logits_of, predictions
from . import models, storage
from .propagation import Propagation
from .views import Views


class Member(NamedTuple):
    """A trained network, and its share of the vote."""

    design: models.Design
    params: storage.Arrays
    share: float


def vote(task: Task, shares: list[float], logits: list[Array]) -> Array:
    """The logits of the networks' mean prediction."""
    return logits_of(task, sum(share * predictions(task, z) for share, z in zip(shares, logits)))


class Head(NamedTuple):
    """The logits offset + weight · (the vote) + Σ view @ matrix + Σ spread · (its propagation)."""

    weight: Array  # a number, or one for each output
    offset: Array
    matrices: storage.Arrays
    spreads: storage.Arrays

    def describe(self) -> storage.Arrays:
        tables = storage.nest({"matrices": self.matrices, "spreads": self.spreads})
        return tables | {"offset": self.offset, "weight": self.weight}

    @classmethod
    def rebuild(cls, arrays: storage.Arrays) -> Self:
        tables = (storage.part(arrays, name) for name in ("matrices", "spreads"))
        return cls(arrays["weight"], arrays["offset"], *tables)

    def shifted(self, shift: Array) -> Self:
        return self._replace(offset=self.offset + shift)

    def towards(self, other: Self, share: Array) -> Self:
        """The head whose logits are (1 − share) · ours + share · the other's, for each output."""

        def mixed(ours: Any, theirs: Any) -> Any:
            return (1 - share) * ours + share * theirs

        def mixed_tables(ours: storage.Arrays, theirs: storage.Arrays) -> storage.Arrays:
            tables = {name: mixed(ours.get(name, 0), theirs.get(name, 0)) for name in theirs | ours}
            return {name: table for name, table in tables.items() if table.any()}

        return type(self)(
            mixed(self.weight, other.weight),
            mixed(self.offset, other.offset),
            mixed_tables(self.matrices, other.matrices),
            mixed_tables(self.spreads, other.spreads),
        )


@dataclass(frozen=True)
class Ensemble:
    """Its parts are weighed in two ways: for a graph with no known labels, and with some."""

    task: Task
    inputs: int
    members: list[Member]  # the best first
    unlabelled: Head
    labelled: Head | None = None  # None if it spreads no labels
    usual: Array = None  # the prediction that knows nothing about a node
    views: storage.Arrays = field(default_factory=dict)  # what they took from the fitted graph

    def shifted(self, shift: Array) -> Self:
        labelled = self.labelled and self.labelled.shifted(shift)
        return replace(self, unlabelled=self.unlabelled.shifted(shift), labelled=labelled)

    def network(self, member: Member, graph: Operator) -> Sequential:
        net = models.build(
            member.design, graph, self.inputs, len(self.unlabelled.offset), rng=0, training=False
        )
        storage.copy_params(member.params, net.params, graph.backend.xp)
        return net

    def detached_network(self, member: Member) -> Sequential:
        """The network on a graph of one node, which is enough to look at its parameters."""
        return self.network(member, models.operator_for(member.design, [[0]], None, "cpu"))

    def logits(self, head: Head, graph: Operator, X: Any, x: Any, labels: Labels | None) -> Array:
        """For scaled features X on the host, which are x on the graph's device."""
        logits = np.tile(head.offset.astype(np.float64), (graph.shape[0], 1))
        if np.any(head.weight):
            outputs = [from_gpu(self.network(m, graph)(x)).astype(float) for m in self.members]
            logits += head.weight * vote(self.task, [m.share for m in self.members], outputs)
        views = Views(graph, X, self.views)
        for name, matrix in head.matrices.items():
            logits += views[name] @ matrix
        if labels:
            for name, spread in Propagation(graph, self.usual).logits(head.spreads, labels).items():
                logits += head.spreads[name] * spread
        return logits

    def describe(self) -> tuple[dict[str, Any], storage.Arrays, storage.Arrays]:
        """Its part of a model file's header, arrays and parameters."""
        members = [{"design": asdict(m.design), "share": m.share} for m in self.members]
        header = {"task": self.task, "features": self.inputs, "members": members}
        arrays = self.unlabelled.describe() | storage.nest({"views": self.views})
        if self.labelled:
            arrays |= storage.nest({"labelled": self.labelled.describe()}) | {"usual": self.usual}
        params = storage.nest({k: member.params for k, member in enumerate(self.members)})
        return header, arrays, params

    @classmethod
    def rebuild(
        cls, header: dict[str, Any], arrays: storage.Arrays, params: storage.Arrays
    ) -> Self:
        members = [
            Member(models.Design(**entry["design"]), storage.part(params, k), entry["share"])
            for k, entry in enumerate(header["members"])
        ]
        ensemble = cls(
            task=header["task"],
            inputs=header["features"],
            members=members,
            unlabelled=Head.rebuild(arrays),
            labelled=Head.rebuild(storage.part(arrays, "labelled")) if "usual" in arrays else None,
            usual=arrays.get("usual"),
            views=storage.part(arrays, "views"),
        )
        for member in members:  # to check the parameters' shapes
            ensemble.detached_network(member)
        return ensemble
