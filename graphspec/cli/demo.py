"""The demo: denoising and classifying on generated graphs."""

import time
from argparse import Namespace
from importlib.util import find_spec

import numpy as np

from .. import graphs, nn, plot, responses
from .._filters import ChebyshevFilter
from .._operators import laplacian
from . import files

NODES = 100_000
NEIGHBOURS = 8
NOISE = 0.5
CLASSIFIED_NODES = 3000
LABELS = 90


def run_demo(arguments: Namespace) -> None:
    if find_spec("matplotlib"):
        arguments.plot = arguments.plot or "graphspec-demo.png"
    files.check_outputs(arguments)
    rng = np.random.default_rng(arguments.seed)

    points = rng.random((NODES, 2))
    A = graphs.knn(points, NEIGHBOURS)
    clean = np.sin(30 * np.hypot(*(points - 0.3).T)) * np.cos(4 * points[:, 0])
    noisy = clean + NOISE * rng.standard_normal(NODES)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        H = ChebyshevFilter(responses.heat(6), laplacian(A))
        denoised = H @ noisy
        seconds.append(time.perf_counter() - start)
    print(f"graph        {NODES:,} points, each joined to its {NEIGHBOURS} nearest")
    print(f"filter       exp(-6 L), degree {H.degree}, error bound {H.error_bound:.1e}")
    print(f"noise (rms)  {np.std(noisy - clean):.3f} before, {np.std(denoised - clean):.3f} after")
    print(f"time         {seconds[1]:.2f} s ({seconds[0]:.2f} s at first, to load the kernels)")

    few = points[:CLASSIFIED_NODES]
    angle = np.arctan2(*(few - 0.5).T)
    radius = np.hypot(*(few - 0.5).T)
    sector = (angle * 1.5 / np.pi + 6 * radius**2) // 1 % 3  # the arms of a spiral
    truth = np.array(["a", "b", "c"])[sector.astype(int)]
    features = (sector[:, None] == range(3)) + rng.standard_normal((len(few), 3))
    small = graphs.knn(few, NEIGHBOURS)
    given = np.where(np.arange(len(few)) < LABELS, truth, "")
    predicted = nn.NodeClassifier(rng=rng).fit(small, features, given).predict()
    print(
        f"classes      {(predicted == truth)[LABELS:].mean():.0%} of {len(few):,} nodes right from "
        f"{LABELS} labels; the features alone give {(features.argmax(axis=1) == sector).mean():.0%}"
    )

    if not arguments.plot:
        print('picture      needs Matplotlib: run pip install ".[plot]" in the graphspec folder')
        return
    with files.picture(arguments.plot, None, None, None) as axes:
        for ax, title, x in zip(axes, ["Noisy", "Filtered"], [noisy, denoised]):
            plot.signal(A, x, points, ax=ax, edges=False, s=2, cmap="RdBu_r", vmin=-1.3, vmax=1.3)
            ax.set_title(title)
        plot.signal(small, predicted, few, ax=axes[2], marked=given != "", s=12)
        axes[2].set_title(f"Classified from {LABELS} labels, which are ringed")
    print(f"picture      {arguments.plot}")
