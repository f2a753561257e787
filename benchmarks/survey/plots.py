"""Pictures, up to their pixels."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.sparse.linalg import eigsh
from scipy.stats import spearmanr

import graphspec as gs
from graphspec import plot

from .. import by_hand
from ..contests import Contest, relative_error
from .jobs import WITH_A_GAP, job


def rendered(draw):
    def run():
        canvas = FigureCanvasAgg(Figure())
        ax = canvas.figure.add_subplot()
        draw(ax)
        canvas.draw()
        return ax

    return run


@job("plot.signal")
def signal(scene):
    coords, x = scene.mesh[0][:, :2], scene.x
    A = gs.graphs.knn(coords, 4)

    def peer(ax):
        if A.nnz <= 600_000:  # as in ours, where more edges would hide the nodes
            edges = A.tocoo()
            ends = coords[np.transpose(edges.coords)[edges.row < edges.col]]
            path = np.pad(ends, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
            ax.plot(*path.reshape(-1, 2).T, color="black", alpha=0.2, lw=0.4)
        size = np.clip(15_000 / scene.n, 0.6, 50)
        ax.figure.colorbar(ax.scatter(*coords.T, c=x, s=size, lw=0))
        ax.set_axis_off()

    def shown(ax):
        (nodes,) = ax.collections
        return np.column_stack([nodes.get_offsets().data, nodes.get_array().data])

    return Contest(
        rendered(lambda ax: plot.signal(A, x, coords, ax=ax)),
        {"Matplotlib": rendered(peer)},
        0,
        lambda *axes: relative_error(*map(shown, axes)),
    )


@job("plot.layout", families=WITH_A_GAP)
def layout(scene):
    A = scene.A

    def peer():
        vectors = eigsh(by_hand.normalized(A), 3, which="LA", v0=scene.x, tol=1e-5)[1]
        return vectors[:, 1::-1] / np.sqrt(A.sum(axis=1))[:, None]

    def error(ours, theirs):
        """Ours spreads the nodes out, but keeps their order along each axis."""
        return max(1 - abs(spearmanr(*axis).statistic) for axis in zip(ours.T, theirs.T))

    return Contest(lambda: plot.layout(A), {"eigsh": peer}, 0.01, error)


@job(
    "plot.response", no_peer="it also fits a filter and finds a density, which have their own rows"
)
def response(scene):
    def draw(ax):
        plot.response(gs.responses.heat(5), gs.laplacian(scene.A, "normalized"), ax=ax)

    return Contest(rendered(draw), {})


@job("plot.history")
def history(scene):
    curves = {"loss": np.geomspace(2, 0.1, 200), "val_loss": np.geomspace(2, 0.5, 200)}

    def peer(ax):
        for name, values in curves.items():
            ax.plot(range(1, 201), values, label=name)
        ax.set(xlabel="epoch", ylabel="loss")
        ax.legend()

    return Contest(
        rendered(lambda ax: plot.history(curves, ax=ax)),
        {"Matplotlib": rendered(peer)},
        0,
        lambda *axes: relative_error(*([line.get_xydata() for line in ax.lines] for ax in axes)),
    )
