"""
Smoothing single-cell counts
============================

Sequencing catches only a few of each cell's molecules, so most counts are 0. Similar cells can fill
in for each other. We join each simulated cell to its neighbours, and let the counts diffuse along
those edges. A relation between two genes appears that the raw counts hide.

Smoothing also correlates genes that are unrelated, so run statistical tests on the raw counts.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)
age = rng.random(3000)  # how far each cell has developed
peaks = np.append([0.4, 0.6], rng.random(498))  # the age at which each gene is most active
rates = 0.05 + 1.5 * np.exp(-(((age[:, None] - peaks) / 0.18) ** 2))
counts = rng.poisson(rates)  # cells × genes

logs = np.log1p(counts)
left, sizes, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
A = gs.graphs.knn(left[:, :15] * sizes[:15], k=15, sigma="adaptive")
smooth = gs.apply_filter(gs.responses.heat(8), gs.laplacian(A, "random_walk"), counts)

jittered = counts + rng.uniform(-0.2, 0.2, counts.shape)  # so that equal counts can be seen
figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax, name, x in zip(axes, ["Counted", "Smoothed", "True"], [jittered, smooth, rates]):
    dots = ax.scatter(x[:, 0], x[:, 1], c=age, s=6)
    ax.set(title=name, xlabel="first gene", ylabel="second gene")
figure.colorbar(dots, label="the cell's age")
plt.show()
