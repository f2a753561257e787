"""
Heat spreading over a surface
=============================

On a triangle mesh, the Laplacian comes from the triangles' angles and areas, so heat spreads as it
would on the real surface. One call gives the heat at three times. The total heat stays the same,
when each vertex is weighted by its share of the area.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

around, across = 160, 64
i, j = np.divmod(np.arange(around * across), across)
u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
reach = 1 + 0.4 * np.cos(v)
vertices = np.column_stack([reach * np.cos(u), reach * np.sin(u), 0.4 * np.sin(v)])  # a torus
a, b, c, d = (
    (i + di) % around * across + (j + dj) % across for di, dj in [(0, 0), (1, 0), (1, 1), (0, 1)]
)
faces = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])])

L = gs.mesh_laplacian(vertices, faces)
source = np.linalg.norm(vertices - [0.6, -1, 0.4], axis=1).argmin()
x = (np.arange(len(vertices)) == source) / L.mass  # one unit of heat

times = [0.02, 0.2, 1.5]
heat = gs.apply_filter([gs.responses.heat(t) for t in times], L, x)
print("The total heat at each time:", (heat @ L.mass).round(3))

figure, axes = plt.subplots(
    1, 3, figsize=(13, 3.8), layout="constrained", subplot_kw={"projection": "3d"}
)
for ax, t, y in zip(axes, times, heat):
    gs.plot.signal(L, y, ax=ax, cmap="plasma", vmin=0).set_title(f"t = {t}")
    ax.view_init(elev=45)
plt.show()
