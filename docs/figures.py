"""Draws the manual's pictures: `python -m docs.figures NAME`."""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import graphspec as gs
from benchmarks import data


def _small_graph():
    cells = np.argwhere(np.ones((28, 20))) + np.random.default_rng(0).random((560, 2)) * 0.7
    points = cells[np.hypot(*(cells - [17, 8]).T) > 4] / 20
    A = gs.graphs.knn(points, k=6, sigma=0.1)
    return A, points, gs.eigenbasis(gs.laplacian(A), len(points))


def frequencies():
    A, points, basis = _small_graph()
    line = gs.eigenbasis(gs.laplacian(gs.graphs.path(40)), 40)
    figure = Figure(figsize=(13, 4), layout="constrained")
    axes = figure.subplots(2, 4, height_ratios=[1, 2])
    for (top, bottom), k in zip(axes.T, [1, 2, 6, 30]):
        top.plot(line.vectors[:, k], "o-", markersize=3)
        top.set(title=f"Eigenvector {k}: λ = {line.values[k]:.2g}", xticks=[], yticks=[])
        vector = basis.vectors[:, k] / abs(basis.vectors[:, k]).max()
        gs.plot.signal(A, vector, points, ax=bottom, cmap="coolwarm", vmin=-1, vmax=1, s=16)
        bottom.set_title(f"Eigenvector {k}: λ = {basis.values[k]:.2g}")
    return figure


def filtering():
    A, points, basis = _small_graph()
    x = np.sin(4 * points[:, 0]) + 0.6 * np.random.default_rng(0).standard_normal(len(points))
    response = gs.responses.heat(3)
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplots(2, 2, height_ratios=[3, 2])
    signals = {"A noisy signal": x, "The filtered signal": gs.EigenFilter(response, basis) @ x}
    for (top, bottom), (title, signal) in zip(axes.T, signals.items()):
        gs.plot.signal(A, signal, points, ax=top, cmap="coolwarm", vmin=-1.5, vmax=1.5, s=20)
        top.set_title(title)
        amounts = abs(basis.transform(signal)) / abs(basis.transform(x)).max()
        bottom.vlines(basis.values, 0, amounts, label="amount of each eigenvector")
        bottom.plot(basis.values, response(basis.values), "C1", label="the response, exp(−3λ)")
        bottom.set(xlabel="frequency λ", ylim=(0, 1.05))
        bottom.legend(frameon=False)
    return figure


def splines():
    side, rng = 41, np.random.default_rng(3)
    basis = gs.eigenbasis(gs.laplacian(data.grid(side)), side**2)
    impulse = np.arange(side**2) == side**2 // 2
    choices = {
        "Free multipliers": rng.uniform(0, 1, side**2),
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


def networks():
    from benchmarks import mnist

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[1, 1.15])
    points, cluster = mnist.PIXELS[mnist.SAMPLE], np.arange(400)
    for ax, level in zip(top.subplots(1, 4), gs.graphs.coarsen(gs.graphs.knn(points, 8), 4)):
        cluster = level.parent[cluster]
        colours = np.random.default_rng(0).random((cluster.max() + 1, 3))[cluster]
        ax.scatter(*points.T[::-1], c=colours, s=22, marker="s")
        ax.set(title=f"{cluster.max() + 1} clusters", aspect="equal", xticks=[], yticks=[])
    impulse = (np.arange(784) == 14 * 28 + 14).astype(np.float32)[:, None, None]
    for row, name in zip(bottom.subplots(2, 7), ["784, free", "784, spline"]):
        layer = mnist.fitted(name, 0, epochs=1).net.layers[1]
        for ax, image in zip(row, (layer(impulse) - layer(0 * impulse))[:, 0].T):
            limit = np.quantile(abs(image), 0.99)
            ax.imshow(image.reshape(28, 28), cmap="RdBu_r", vmin=-limit, vmax=limit)
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(name.split()[1])
    return figure


def performance():
    """From the results that `benchmarks.filters` saved."""
    rows = json.loads(Path("results/filters.json").read_text())["rows"]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    ax, names = figure.subplots(), list(dict.fromkeys(row["graph"] for row in rows))
    for k, block in enumerate(dict.fromkeys(row["block"] for row in rows)):
        ratios = [row["× fastest peer"] for row in rows if row["block"] == block]
        bars = ax.bar(np.arange(len(names)) + 0.2 * (k - 1.5), ratios, 0.19, label=block)
        ax.bar_label(bars, fmt="%.1f")
    ax.axhline(1, color="black", linewidth=0.8)
    ax.set(xticks=range(len(names)), xticklabels=names, ylabel="times as fast as the fastest peer")
    ax.margins(y=0.1)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def heat():
    """From the results that `benchmarks.stiff` saved."""
    rows = json.loads(Path("results/stiff.json").read_text())["heat"]
    ax = (figure := Figure(figsize=(6.5, 3.6), layout="constrained")).subplots()
    for method, look in ("chebyshev", "s-"), ("rational", "^-"), ("auto", "ko--"):
        points = [(float(row["t"]), row[method]) for row in rows if method in row]
        ax.loglog(*zip(*points), look, label=f'method="{method}"', markersize=4)
    ax.set(xlabel="diffusion time t", ylabel="seconds, from the adjacency")
    ax.legend(frameon=False)
    return figure


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]().savefig(Path(__file__).with_name(f"{name}.png"), dpi=90)
