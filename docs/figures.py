"""Draws the manual's pictures: `python -m docs.figures NAME`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import graphspec as gs
from benchmarks import data


def splines():
    side, rng = 41, np.random.default_rng(3)
    basis = gs.eigenbasis(gs.laplacian(data.grid(side)), side**2)
    impulse = np.arange(side**2) == side**2 // 2
    choices = {
        "A free multiplier for each eigenvector": rng.uniform(0, 1, side**2),
        "A spline of 24 weights": gs.responses.spline(rng.uniform(0, 1, 24), (0, 8))(basis.values),
        "A spline of 6 weights": gs.responses.spline(rng.uniform(0, 1, 6), (0, 8))(basis.values),
    }
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    axes = figure.subplots(2, 3, height_ratios=[1, 2])
    for (top, bottom), (title, multipliers) in zip(axes.T, choices.items()):
        top.plot(basis.values, multipliers, ".", markersize=2)
        top.set(title=title, xlabel="λ", ylim=(0, 1))
        spread = abs(gs.EigenFilter(multipliers, basis) @ impulse).reshape(side, side)
        image = bottom.imshow(spread.clip(1e-4), norm=LogNorm(1e-4, 1), cmap="magma_r")
        bottom.set(xticks=[], yticks=[])
    figure.colorbar(image, ax=axes[1], label="size of the filtered impulse")
    return figure


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]().savefig(Path(__file__).with_name(f"{name}.png"), dpi=90)
