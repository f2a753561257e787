"""A fitted model of nodes: networks that vote, and linear models beside them."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import Array, from_gpu
from .._operators import Operator
from ..nn.layer import Sequential
from ..nn.losses import Task, logits_of, predictions
from . import models, storage
from .views import Views


class Member(NamedTuple):
    """A trained network, and its share of the vote."""

    design: models.Design
    params: storage.Arrays
    share: float


def vote(task: Task, shares: list[float], logits: list[Array]) -> Array:
    """The logits of the networks' mean prediction."""
    return logits_of(task, sum(share * predictions(task, z) for share, z in zip(shares, logits)))


@dataclass(frozen=True)
class Ensemble:
    """The logits are offset + weight · (the members' vote) + Σ view @ matrix."""

    task: Task
    inputs: int
    members: list[Member]  # the best first
    weight: Array  # a number, or one for each output
    offset: Array
    matrices: storage.Arrays = field(default_factory=dict)
    views: storage.Arrays = field(default_factory=dict)  # what they took from the fitted graph

    def network(self, member: Member, graph: Operator) -> Sequential:
        net = models.build(
            member.design, graph, self.inputs, len(self.offset), rng=0, training=False
        )
        storage.copy_params(member.params, net.params, graph.backend.xp)
        return net

    def detached_network(self, member: Member) -> Sequential:
        """The network on a graph of one node, which is enough to look at its parameters."""
        return self.network(member, models.operator_for(member.design, [[0]], None, "cpu"))

    def logits(self, graph: Operator, X: Any, x: Any) -> Array:
        """For scaled features X on the host, which are x on the graph's device."""
        outputs = [from_gpu(self.network(m, graph)(x)) for m in self.members]
        shares = [member.share for member in self.members]
        voted = vote(self.task, shares, [z.astype(np.float64) for z in outputs])
        views = Views(graph, X, self.views)
        linear = sum(views[name] @ matrix for name, matrix in self.matrices.items())
        return self.offset + self.weight * voted + linear

    def describe(self) -> tuple[dict[str, Any], storage.Arrays, storage.Arrays]:
        """Its part of a model file's header, arrays and parameters."""
        members = [{"design": asdict(m.design), "share": m.share} for m in self.members]
        header = {"task": self.task, "features": self.inputs, "members": members}
        arrays = storage.nest({"matrices": self.matrices, "views": self.views})
        arrays |= {"offset": self.offset, "weight": self.weight}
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
            weight=arrays["weight"],
            offset=arrays["offset"],
            matrices=storage.part(arrays, "matrices"),
            views=storage.part(arrays, "views"),
        )
        for member in members:  # to check the parameters' shapes
            ensemble.detached_network(member)
        return ensemble
