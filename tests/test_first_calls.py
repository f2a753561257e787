"""A newcomer's first calls: an ordinary job on a small graph never waits for Numba."""

import pytest

from .oracles import run_python

SCRIPT = """
import sys
import numpy as np
import graphspec as gs
from benchmarks import data
from graphspec.responses import heat, power, tikhonov

A = data.{graph}
n = A.shape[0]
rng = np.random.default_rng(0)
x, wide = rng.standard_normal(n), rng.standard_normal((n, 32))
known, pairs = np.arange(n) % 10 == 0, rng.integers(n, size=(20, 2))
calls = dict(
    solve=lambda L: gs.solve(L, x),
    shifted=lambda L: gs.solve(L, x, shift=1e-3),
    heat=lambda L: gs.apply_filter(heat(1e3), L, x),
    tikhonov=lambda L: gs.apply_filter(tikhonov(1e4), L, x),
    power=lambda L: gs.apply_filter(power(-0.5), L, x),
    eigenbasis=lambda L: gs.eigenbasis(L, k=10),
    interpolate=lambda L: gs.interpolate(L, x, known),
    smooth=lambda L: gs.interpolate(L, wide, known, tau=0.5),
    resistance=lambda L: gs.effective_resistance(L, pairs),
    lambda_max=gs.lambda_max,
)
for kind in "combinatorial", "normalized", "random_walk":
    for name, call in calls.items():
        call(gs.laplacian(A, kind))
        assert "numba" not in sys.modules, (name, kind)
"""


@pytest.mark.parametrize(
    "graph",
    [
        "grid(35)",
        "nearest_neighbours(30)",
        "nearest_neighbours(600)",
        "nearest_neighbours(2000, 15)",
        "power_law(30)",
        "power_law(600)",
        "power_law(2000)",
    ],
)
def test_an_ordinary_job_on_a_small_graph_loads_no_kernels(graph):
    run_python(SCRIPT.format(graph=graph))
