"""
Learning a response from examples
=================================

Some process turns inputs into outputs, and we have a few noisy examples of it. If it acts as a
filter, least squares finds its response. A response is only a function of the eigenvalue, so what
we learn on one graph applies to any other.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)


def random_laplacian(nodes):
    return gs.laplacian(gs.graphs.knn(rng.random((nodes, 2)), k=6), "normalized")


def hidden(lam):
    return np.exp(-4 * lam) + 0.7 * np.exp(-25 * (lam - 1) ** 2)


L = random_laplacian(1000)
x = rng.standard_normal((1000, 5))
y = gs.apply_filter(hidden, L, x) + 0.2 * rng.standard_normal(x.shape)
learned = gs.fit_spline(L, x, y, n_weights=16, smoothness=1e-4)

other, z = random_laplacian(20_000), rng.standard_normal(20_000)
expected, found = gs.apply_filter([hidden, learned], other, z)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
lam = np.linspace(0, gs.lambda_max(L), 300)
left.plot(lam, hidden(lam), color="0.8", lw=5, label="hidden")
left.plot(lam, learned(lam), label="learned from five examples")
left.set(title="The response", xlabel="λ", ylabel="g(λ)")
left.legend(frameon=False)
right.plot(expected, found, ".", markersize=1)
right.set(title="On a larger graph", xlabel="true output", ylabel="predicted output")
plt.show()
