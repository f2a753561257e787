"""
Learning a response on a surface
================================

Some process turns inputs into outputs on a mesh, and we have five noisy examples of it. If it acts
as a filter, least squares finds its response. All that matters lies in the lowest hundredth of the
spectrum, so the fit moves its knots there. A response is only a function of the eigenvalue, so what
we learn on a coarse mesh applies to a finer one.
"""

import matplotlib.pyplot as plt
import numpy as np

import graphspec as gs

rng = np.random.default_rng(0)


def torus(around, across):
    i, j = np.divmod(np.arange(around * across), across)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    reach = 1 + 0.4 * np.cos(v)
    vertices = np.column_stack([reach * np.cos(u), reach * np.sin(u), 0.4 * np.sin(v)])
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    a, b, c, d = ((i + di) % around * across + (j + dj) % across for di, dj in corners)
    faces = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])])
    return gs.mesh_laplacian(vertices, faces)


def hidden(lam):
    return lam / 20 * np.exp(1 - lam / 20)


L = torus(100, 40)
x = rng.standard_normal((L.shape[0], 5))
y = gs.apply_filter(hidden, L, x)
y += 0.1 * y.std() * rng.standard_normal(y.shape)

learned = gs.fit_spline(L, x, y)
even = gs.fit_spline(L, x, y, scale=None)
print(f"With a scale of {learned.scale:.0f}, the residual is {learned.residual:.0%}: the noise.")
print(f"With even knots it is {even.residual:.0%}.")

figure = plt.figure(figsize=(11, 3.8), layout="constrained")
left = figure.add_subplot(1, 2, 1)
lam = np.geomspace(0.1, L.bounds[1], 400)
left.semilogx(lam, hidden(lam), color="0.8", lw=5, label="hidden")
left.semilogx(lam, learned(lam), label="learned")
left.semilogx(lam, even(lam), "--", label="learned with even knots")
left.set(title="The response", xlabel="λ", ylabel="g(λ)")
left.legend(frameon=False)

finer = torus(160, 64)
texture = gs.apply_filter(learned, finer, rng.standard_normal(finer.shape[0]))
right = figure.add_subplot(1, 2, 2, projection="3d")
gs.plot.signal(finer, texture, ax=right).set_title("Applied to noise on a finer mesh")
right.view_init(elev=45)
plt.show()
