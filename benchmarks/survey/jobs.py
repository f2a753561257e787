"""The list of jobs. To add one, write a function from a `Scene` to a `Contest`, under `@job`."""

from collections.abc import Callable
from typing import NamedTuple

from .scene import FAMILIES

# Where the lowest eigenvalues crowd together, ARPACK and LOBPCG take minutes on 300,000 nodes.
WITH_A_GAP = ("block model",)


class Job(NamedTuple):
    title: str
    names: tuple[str, ...]  # the public names that it times
    make: Callable
    families: tuple[str, ...]  # of graphs, among which the seed picks
    most_nodes: float
    no_peer: str  # why its contest has none


JOBS = []


def job(*names, title=None, families=tuple(FAMILIES), most_nodes=float("inf"), no_peer=""):
    def register(make):
        JOBS.append(Job(title or names[0], names, make, families, most_nodes, no_peer))
        return make

    return register
