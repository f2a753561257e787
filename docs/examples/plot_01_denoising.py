"""
Removing noise
==============

Noise changes abruptly from each node to the next, and a real signal usually does not. So a filter
that keeps the low frequencies removes most of the noise. The graph here has no edges across the gap
between two arms of a spiral, and so the arms do not blur into each other.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)
angle = 4 * np.pi * np.sqrt(rng.uniform(0.05, 1, 6000))
radius = angle + rng.uniform(-1.9, 1.9, 6000)
points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
clean = np.sin(1.5 * angle)
noisy = clean + 0.6 * rng.standard_normal(6000)

A = gs.graphs.knn(points, k=10)
L = gs.laplacian(A)
response = gs.responses.heat(8)
denoised = gs.apply_filter(response, L, noisy)

figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax, name, x in zip(axes, ["Noisy", "Filtered"], [noisy, denoised]):
    gs.plot.signal(A, x, points, ax=ax, edges=False, s=6, cmap="RdBu_r", vmin=-1.5, vmax=1.5)
    ax.set_title(f"{name}: error {np.std(x - clean):.2f}")
gs.plot.response(response, L, ax=axes[2])
plt.show()
