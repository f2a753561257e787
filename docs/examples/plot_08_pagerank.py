"""
PageRank
========

PageRank is the share of its time that a random walker spends at each node, when it now and then
starts afresh. If it may start anywhere, hubs score highest. If it always starts at one node, the
scores pick out that node's community. The walker carries probability along the edges, so this is
the transpose of a filter on the random-walk Laplacian.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)
group, popularity = np.arange(500) % 5, 1 + rng.pareto(2, 500)
chances = np.outer(popularity, popularity) * np.where(group[:, None] == group, 0.02, 0.0002)
A = np.triu(rng.random((500, 500)) < chances, 1)
A[np.arange(495), np.arange(5, 500)] = True  # a chain through each group leaves no node isolated
A = A | A.T

H = gs.prepare_filter(gs.responses.pagerank(0.15), gs.laplacian(A, "random_walk"))
everywhere = H.T @ np.full(500, 1 / 500)
from_one = H.T @ (np.arange(500) == 0)
print(f"{from_one[group == 0].sum():.0%} of the walk from node 0 stays in its own group.")

centres = 3.5 * np.column_stack([np.cos(0.4 * np.pi * group), np.sin(0.4 * np.pi * group)])
places = centres + rng.standard_normal((500, 2)) * 0.8
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")
gs.plot.signal(A, everywhere, places, ax=left, norm="log", s=4000 * everywhere, label="score")
gs.plot.signal(
    A, from_one.clip(1e-5), places, ax=right, norm="log", marked=[0], s=10, label="score"
)
left.set_title("Starting anywhere")
right.set_title("Starting at the ringed node")
plt.show()
