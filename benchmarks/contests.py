"""One job, done by us and by the few lines that a user would write instead."""

import compileall
import math
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import graphspec

from .harness import best_times

BATCH = 0.01  # seconds. Shorter calls are repeated for this long, and their mean is taken.
PAUSE = 0.03  # seconds before each batch, in which the last one's threads stop spinning
MOST_ROUNDS = 7
# Seconds. A peer's run so long varies little, and compiling counts for little in one much longer.
LONG, VERY_LONG = 1.5, 20


def relative_error(ours, theirs):
    if sp.issparse(theirs):
        return np.linalg.norm((ours - theirs).data) / np.linalg.norm(theirs.data)
    if isinstance(theirs, list):
        return max(map(relative_error, ours, theirs))
    return np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs)


def basis_error(ours, theirs):
    """Between two sets of eigenpairs: in their values, and in the space that their vectors span."""
    values, vectors = theirs
    probe = np.random.default_rng(0).standard_normal(len(vectors))
    projections = [V @ (V.conj().T @ probe) for V in (ours.vectors, vectors)]
    return max(relative_error(ours.values, np.sort(values)), relative_error(*projections))


def share_that_differs(ours, theirs):
    return np.mean(ours != theirs)


@cache
def compile_bytecode():
    """As pip did for the peers. With PYTHONDONTWRITEBYTECODE, each new process would parse ours."""
    compileall.compile_dir(graphspec.__path__[0], quiet=2)


class Contest(NamedTuple):
    """Each side is a function of no arguments. Of several peers, the fastest counts."""

    ours: Callable
    peers: dict[str, Callable]
    tol: float = 1e-5
    error: Callable = relative_error  # from our answer and a peer's


class Disagreement(AssertionError):
    pass


def timed(run):
    start = time.perf_counter()
    result = run()
    return result, time.perf_counter() - start


def require_agreement(contest):
    """Run each side once, and compare the answers. It gives the seconds that each took."""
    ours, seconds = timed(contest.ours)
    first = {"graphspec": seconds}
    for name, peer in contest.peers.items():
        theirs, first[name] = timed(peer)
        error = contest.error(ours, theirs)
        if not error <= contest.tol:
            raise Disagreement(f"{name} differs by {error:.1e}, so its time means nothing")
    return first


def repeat(run, count):
    for _ in range(count):
        run()


def is_settled(first):
    """Whether the first runs are all that is needed. Only ours can have compiled anything."""
    ours, *peers = first.values()
    return ours > VERY_LONG or min(peers, default=0) > max(LONG, ours)


def race(contest, budget, pause=PAUSE):
    """Both sides' best times, over interleaved rounds that take about `budget` seconds in all."""
    best = require_agreement(contest)
    sides = {"graphspec": contest.ours, **contest.peers}
    deadline = time.perf_counter() + budget
    for _ in range(0 if is_settled(best) else MOST_ROUNDS):
        counts = {name: math.ceil(BATCH / seconds) for name, seconds in best.items()}
        batches = {name: partial(repeat, run, counts[name]) for name, run in sides.items()}
        for name, seconds in best_times(batches, 1, pause).items():
            best[name] = min(best[name], seconds / counts[name])
        if time.perf_counter() + sum(best.values()) > deadline:
            break
    ours = best.pop("graphspec")
    row = {"graphspec (ms)": 1e3 * ours}
    if best:
        peer = min(best, key=best.get)
        row |= {"peer": peer, "its time (ms)": 1e3 * best[peer], "ratio": best[peer] / ours}
    return row
