"""
Sampling a Matérn field
=======================

Filtering white noise by a negative power of the Laplacian gives a Matérn field, which is a common
model for quantities that vary in space. On a graph, the field respects walls. Its variance is the
diagonal of the squared filter, and it is higher near walls, where a node has fewer neighbours.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

inside = np.ones((100, 100), bool)
inside[:75, 32:35] = inside[25:, 65:68] = False  # two walls
nodes = np.flatnonzero(inside)
L = gs.laplacian(gs.graphs.grid(100, 100)[nodes][:, nodes])

shift = 1 / 10**2  # values are correlated over about 10 cells
noise = np.random.default_rng(0).standard_normal(len(nodes))
rough, smooth = gs.apply_filter([gs.responses.power(p, shift) for p in (-0.75, -1.5)], L, noise)
variance = gs.diagonal(gs.responses.power(-1.5, shift), L).estimate

figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
titles = ["A rough field", "A smooth field", "The variance of the rough one"]
for ax, title, x in zip(axes, titles, [rough, smooth, variance]):
    image = np.full(inside.shape, np.nan)
    image[inside] = x
    figure.colorbar(ax.imshow(image))
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
