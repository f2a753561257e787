"""The demo: denoising on a generated graph."""

import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from .. import ChebyshevFilter, laplacian, responses

NODES, NEIGHBOURS, NOISE = 100_000, 8, 0.5


def run(picture: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    points = rng.random((NODES, 2))
    nearest = KDTree(points).query(points, NEIGHBOURS + 1)[1][:, 1:].ravel()
    A = sp.coo_array((np.ones(len(nearest)), (np.arange(len(nearest)) // NEIGHBOURS, nearest)))
    A.resize(NODES, NODES)
    clean = np.sin(30 * np.hypot(*(points - 0.3).T)) * np.cos(4 * points[:, 0])
    noisy = clean + NOISE * rng.standard_normal(NODES)

    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        H = ChebyshevFilter(responses.heat(2), laplacian(A, symmetrize="max"))
        denoised = H @ noisy
        seconds.append(time.perf_counter() - start)
    print(f"graph        {NODES:,} points, each joined to its {NEIGHBOURS} nearest")
    print(f"filter       exp(-2 L), degree {H.degree}, error bound {H.error_bound:.1e}")
    print(f"noise (rms)  {np.std(noisy - clean):.3f} before, {np.std(denoised - clean):.3f} after")
    print(f"time         {seconds[1]:.2f} s ({seconds[0]:.2f} s at first, to load the kernels)")

    if find_spec("matplotlib") is None:
        print('picture      needs Matplotlib: run pip install ".[plot]" in the project folder')
        return
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4.3), layout="constrained")
    signals = {"Clean": clean, "Noisy": noisy, "Filtered": denoised}
    for ax, (title, signal) in zip(figure.subplots(1, 3), signals.items()):
        ax.scatter(*points.T, c=signal, s=2, linewidths=0, cmap="RdBu_r", vmin=-1.3, vmax=1.3)
        ax.set(title=title, aspect="equal")
        ax.set_axis_off()
    figure.savefig(picture)
    print(f"picture      {picture}")
