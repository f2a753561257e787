"""
Learning a graph from diffused signals
======================================

Heat spreads over a grid that has a wall in it, with one door. We see some signals before and after,
and know only which nodes could be neighbours. Gradient descent on the edge weights finds the wall.
"""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sp
import torch
from matplotlib.collections import LineCollection

import graphspec as gs
from graphspec.torch import apply_filter

torch.manual_seed(0)
side = 16
points = np.column_stack(np.divmod(np.arange(side * side), side))
ends = np.array(sp.triu(gs.graphs.grid(side, side), format="coo").coords, np.int64)
middles = points[ends].mean(axis=0)
in_wall = (middles[:, 0] == 7.5) & (abs(middles[:, 1] - 11) > 1)
hidden = torch.tensor(np.where(in_wall, 0.05, 1.0))


def diffused(weights, x):
    shape = len(points), len(points)
    W = torch.sparse_coo_tensor(torch.tensor(ends), weights, shape, check_invariants=True)
    L = gs.laplacian(W, symmetrize="sum")
    return apply_filter(gs.prepare_filter(gs.responses.heat(0.5), L), x)


before = torch.randn(len(points), 30, dtype=torch.float64)
after = diffused(hidden, before) + 0.01 * torch.randn_like(before)

logarithms = torch.full_like(hidden, -1.0, requires_grad=True)  # which keep the weights positive
optimizer, losses = torch.optim.Adam([logarithms], lr=0.1), []
for _ in range(150):
    optimizer.zero_grad()
    loss = (diffused(logarithms.exp(), before) - after).square().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

learned = logarithms.detach().exp()
print(f"The weights are off by {(learned - hidden).abs().mean():.3f} on average.")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.semilogy(losses)
left.set(title="The misfit", xlabel="step")
edges = LineCollection(points[ends.T], array=learned.numpy(), clim=(0, 1.2), linewidths=3)
right.add_collection(edges)
right.autoscale()
right.set(title="The learned weights", aspect="equal")
right.set_axis_off()
figure.colorbar(edges)
plt.show()
