"""
Bruna's network on a sphere
===========================

A sphere has no grid for an ordinary convolution to slide along, but it has eigenvectors. Bruna's
spectral layer learns a multiplier for each of them. This network learns to tell round spots from
rings and from streaks, wherever they lie on the sphere, and under noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import graphspec as gs

rng, n = np.random.default_rng(0), 1000
height, angle = np.linspace(-1, 1, n + 2)[1:-1], np.pi * (3 - np.sqrt(5)) * np.arange(n)
reach = np.sqrt(1 - height**2)
points = np.column_stack([reach * np.cos(angle), reach * np.sin(angle), height])
L = gs.mesh_laplacian(points, ConvexHull(points).simplices)


def draw(shape, rotation):
    u, v, w = rotation.apply(points).T
    radius = np.hypot(u, v)
    away = {"spot": radius / 2, "ring": radius - 0.5, "streak": np.hypot(u, v / 4)}[shape]
    return np.exp(-((away / 0.17) ** 2)) * (w > 0) + 0.25 * rng.standard_normal(n)


y = np.array(["spot", "ring", "streak"] * 300)
X = np.column_stack([*map(draw, y, Rotation.random(len(y), rng))])  # nodes × signals

net = gs.nn.Sequential(
    gs.nn.SpectralConv(gs.eigenbasis(L, 144), 1, 6, n_weights=8, bias=True, rng=rng),
    gs.nn.ReLU(),
    gs.nn.Pool(np.zeros(n, int), "max"),  # over the whole sphere, so that the place does not matter
    gs.nn.Flatten(),
    gs.nn.Dense(6, 3, rng=rng),
)
model = gs.nn.SignalClassifier(net, epochs=30, batch_size=32, lr=0.03, rng=rng)
model.fit(X[:, :600], y[:600])
print(f"{model.score(X[:, 600:], y[600:]):.0%} of 300 new signals are classified rightly.")

figure = plt.figure(figsize=(14, 3.5), layout="constrained")
for place, shape in enumerate(y[:3], 1):
    x = draw(shape, Rotation.align_vectors([0, 0, 1], [0.4, -0.75, 0.5])[0])
    ax = figure.add_subplot(1, 4, place, projection="3d")
    gs.plot.signal(L, x, ax=ax).set_title(f"A {shape}, taken for a {model.predict(x[:, None])[0]}")
gs.plot.history(model.history, chosen=model.chosen_epoch, ax=figure.add_subplot(1, 4, 4))
plt.show()
