"""
Spectral clustering
===================

k-means looks for round clusters, so it cuts these rings in pieces. The graph's lowest eigenvectors
are nearly constant on each well-connected part, whatever its shape. In their coordinates, the rings
lie far apart, and k-means finds them easily.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans

import graphspec as gs
from graphspec.sklearn import SpectralClustering

rng = np.random.default_rng(0)
angle, ring = rng.uniform(0, 2 * np.pi, 3000), rng.choice([1, 2, 3], 3000, p=[0.2, 0.35, 0.45])
radius = ring + 0.13 * rng.standard_normal(3000)
points = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

A = gs.graphs.knn(points, k=20)
labels = SpectralClustering(3, affinity="precomputed", random_state=0).fit_predict(A)
names = np.array(["a", "b", "c"])

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
gs.plot.signal(A, names[KMeans(3, random_state=0).fit_predict(points)], points, ax=left)
gs.plot.signal(A, names[labels], points, ax=middle)
left.set_title("k-means on the points")
middle.set_title("Spectral clustering")

vectors = gs.eigenbasis(gs.laplacian(A, "random_walk"), k=3).vectors
right.scatter(vectors[:, 1], vectors[:, 2], c=[f"C{label}" for label in labels], s=8)
right.set(title="What it sees", xlabel="eigenvector 1", ylabel="eigenvector 2")
right.locator_params(nbins=4)
plt.show()
