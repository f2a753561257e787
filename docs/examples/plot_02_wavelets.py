"""
Finding edges with wavelets
===========================

A bank of filters splits a signal into bands, from coarse to fine. The fine bands are large only
where the signal jumps, so they show where its edges are. Nothing is lost, and the bands give the
signal back.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

points = np.random.default_rng(0).random((5000, 2))
A = gs.graphs.knn(points, k=10)
L = gs.laplacian(A)
x = points[:, 0] + (np.hypot(*(points - 0.5).T) < 0.28)  # a slope, with a raised disc

bank = gs.responses.mexican_hat(4, gs.lambda_max(L))
W = gs.prepare_filter(bank, L)
bands = W @ x
print(f"The bands give the signal back to within {abs(W.solve(bands) - x).max():.0e}.")

figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
gs.plot.response(bank, L, ax=axes[0, 0])
gs.plot.signal(A, x, points, ax=axes[0, 1], edges=False, s=9).set_title("The signal")
gs.plot.signal(A, bands[0], points, ax=axes[0, 2], edges=False, s=9).set_title("The low band")
for ax, name, band in zip(axes[1], ["coarse", "middle", "fine"], bands[1:]):
    top = abs(band).max()
    gs.plot.signal(A, band, points, ax=ax, edges=False, s=9, cmap="RdBu_r", vmin=-top, vmax=top)
    ax.set_title(f"The {name} wavelet band")
plt.show()
