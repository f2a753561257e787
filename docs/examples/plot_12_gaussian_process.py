"""
A Gaussian process on a road network
====================================

A Matérn process on a graph has the precision Q = (L + κ²I)² / s², so its values are alike along
the roads, and not across a river. Given noisy readings at a few junctions, the posterior has the
sparse precision P = Q + diag(observed) / σ². The likelihood of κ and s takes the log-determinants
of Q and P, and the posterior's variances are the diagonal of P⁻¹. All of these come exactly from
sparse factors. The roads and the readings here are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components

import graphspec as gs

# Junctions crowd around towns. Each joins its nearest few, and three bridges cross a river.
rng = np.random.default_rng(0)
towns = rng.random((12, 2))[rng.integers(12, size=2000)] + rng.normal(0, 0.04, (2000, 2))
places = np.vstack([towns[(abs(towns - 0.5) < 0.5).all(axis=1)], rng.random((4000, 2))])
roads = sp.coo_array(gs.graphs.knn(places, k=4))
east, north = places.T
is_north = north > 0.5 + 0.1 * np.sin(7 * east)
has_bridge = (abs(east[:, None] - [0.15, 0.5, 0.85]) < 0.02).any(axis=1)
is_open = (is_north[roads.row] == is_north[roads.col]) | has_bridge[roads.row] & has_bridge[
    roads.col
]
A = sp.csr_array((1.0 * is_open, roads.coords)) > 0
labels = connected_components(A)[1]
kept = np.flatnonzero(labels == np.bincount(labels).argmax())
L, places, n = gs.laplacian(A[kept][:, kept]), places[kept], len(kept)

kappa, scale, sigma = 0.05, 0.1, 0.1
truth = scale * gs.solve(L, rng.standard_normal(n), shift=kappa**2)
observed = rng.random(n) < 0.03
readings = observed * (truth + sigma * rng.standard_normal(n))


def posterior_precision(kappa, scale):
    root = (L.tocsr() + kappa**2 * sp.eye_array(n)) / scale
    return gs.operator(root @ root + sp.diags_array(observed / sigma**2))


def cost(logs):
    """Twice the negative log-likelihood, but for a constant."""
    kappa, scale = np.exp(logs)
    P = posterior_precision(kappa, scale)
    mean = gs.solve(P, readings / sigma**2, method="factor")
    log_det_prior = 2 * gs.logdet(L, shift=kappa**2).estimate - 2 * n * np.log(scale)
    return gs.logdet(P).estimate - log_det_prior + readings @ (readings - mean) / sigma**2


best = minimize(
    cost, np.log([0.2, 0.3]), method="Nelder-Mead", options={"xatol": 0.05, "fatol": 0.1}
)
fitted_kappa, fitted_scale = np.exp(best.x)
print(f"κ is {kappa}, and was fitted as {fitted_kappa:.3f}.")
print(f"s is {scale}, and was fitted as {fitted_scale:.3f}.")

P = posterior_precision(fitted_kappa, fitted_scale)
mean = gs.solve(P, readings / sigma**2)
variance = gs.diagonal(gs.responses.power(-1), P).estimate
covered = (abs(truth - mean) < 2 * np.sqrt(variance)).mean()
print(f"The truth is within two standard deviations at {covered:.0%} of {n:,} junctions.")

figure, axes = plt.subplots(1, 3, figsize=(15, 4.4), layout="constrained")
gs.plot.signal(L, truth, places, ax=axes[0], s=8)
gs.plot.signal(L, mean, places, ax=axes[1], s=8)
gs.plot.signal(L, variance, places, ax=axes[2], s=8, norm="log")
for ax, title in zip(axes, ["The truth", "The posterior's mean", "The posterior's variance"]):
    ax.set_title(title)
plt.show()
