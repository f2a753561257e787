"""Diffusion and smoothing on real meshes, from vertices and faces, beside code written on splu."""

from functools import partial

import numpy as np
import scipy.sparse as sp

import graphspec as gs

from . import data
from .harness import best_times, print_table, save
from .stiff import TOL, by_splu, heat_series, resolvent_series


def cotangents(vertices, faces):
    """The stiffness matrix and the masses, without the faces of zero area."""
    a, b, c = vertices[faces.T]
    doubled = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    kept, n = doubled > 0, len(vertices)
    dots = [
        np.einsum("ij,ij->i", q - p, r - p)[kept] for p, q, r in [(a, b, c), (b, c, a), (c, a, b)]
    ]
    ends = (faces[kept][:, order].T.ravel() for order in ([1, 2, 0], [2, 0, 1]))
    half = sp.csr_array(((dots / doubled[kept] / 2).ravel(), tuple(ends)), shape=(n, n))
    W, mass = half + half.T, np.bincount(faces.ravel(), doubled.repeat(3) / 6, n)
    return sp.diags_array(W.sum(axis=1)) - W, np.where(mass > 0, mass, mass.max())


def by_hand(vertices, faces, series, time, x):
    S, mass = cotangents(vertices, faces)
    solve = by_splu(S + sp.diags_array(series[1] / time * mass))
    return resolvent_series(lambda b: solve(mass[:, None] * b), series, time, x)


def ours(vertices, faces, response, x):
    return gs.apply_filter(response, gs.mesh_laplacian(vertices, faces), x)


def main():
    rows = []
    for name in "spot", "bunny", "nefertiti", "ogre":
        try:
            vertices, faces = data.mesh(name)
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
            continue
        # We would mend the ogre's four faces of no area, and the peer would cut the surface there.
        a, b, c = vertices[faces.T]
        mesh = vertices, faces[np.cross(b - a, c - a).any(axis=1)]
        time, noise = (
            cotangents(*mesh)[1].sum() / 100,
            np.random.default_rng(0).random((len(vertices), 1)),
        )
        for job, response, series, x in [
            ("heat", gs.responses.heat(time), heat_series(), noise),
            ("smoothing", gs.responses.tikhonov(time), ([0.5, 0.5], 1.0), vertices),
        ]:
            runs = {
                "graphspec": partial(ours, *mesh, response, x),
                "splu": partial(by_hand, *mesh, series, time, x),
            }
            if not np.linalg.norm(runs["graphspec"]() - runs["splu"]()) <= 3 * TOL * np.linalg.norm(
                x
            ):
                raise AssertionError(f"the results differ on {name}")
            seconds = best_times(runs, 5, pause=0.02)
            rows.append(
                {"mesh": name, "job": job} | seconds | {"×": seconds["splu"] / seconds["graphspec"]}
            )
    print_table(rows)
    save("meshes", {"rows": rows})


if __name__ == "__main__":
    main()
