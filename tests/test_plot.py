import io

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs
from graphspec import plot

from .oracles import noise, path, ring, star

Figure = pytest.importorskip("matplotlib.figure").Figure


def axes(**options):
    return Figure().add_subplot(**options)


def drawn(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


@pytest.mark.parametrize("dimensions", [2, 3])
def test_signal_colours_each_node(dimensions):
    x, coords = noise(9), noise(9, dimensions)
    x[4] = np.nan
    ax = drawn(
        plot.signal(ring(9), x, coords, ax=axes(projection="3d" if dimensions == 3 else None))
    )
    assert_allclose(np.sort(ax.collections[-1].get_array()), np.sort(x)[:-1])


def test_names_are_shown_as_they_are():
    names = ["$\\bad{$", "_hidden", None]
    ax = drawn(plot.signal(path(3), names, ax=axes(), label="$^$"))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names[:2]
    drawn(plot.signal(path(3), noise(3), ax=axes(), label="$\\bad{$"))


def test_layout_keeps_neighbours_near_and_components_apart():
    A = sp.block_diag([gs.graphs.grid(10, 14), ring(30), star(5), path(2), [[0]]], "coo")
    coords = plot.layout(A)
    assert np.linalg.norm(coords[A.row] - coords[A.col], axis=1).max() < 3
    assert len(np.unique(coords[:170].round(3), axis=0)) == 170
    assert np.linalg.norm(coords[:140, None] - coords[140:], axis=2).min() > 0.9


def test_response_shows_each_band_with_its_polynomial():
    L = gs.laplacian(ring(50))
    lines = drawn(plot.response(gs.responses.meyer(3, 4), L, ax=axes())).lines
    for response, polynomial in zip(lines[:3], lines[3:], strict=True):
        assert_allclose(response.get_ydata(), polynomial.get_ydata(), atol=1e-6)
    assert len(plot.response(gs.ChebyshevFilter(np.cos, L), ax=axes()).lines) == 1
    assert len(plot.response(lambda lam: lam < 1, L, ax=axes()).lines) == 1
    assert plot.response(gs.responses.spline([1, 0, 0, 1], (0, 3)), ax=axes()).get_xlim() == (0, 3)
    with pytest.raises(ValueError, match="domain="):
        plot.response(np.cos, ax=axes())


def test_history():
    ax = drawn(plot.history({"loss": [3, 2], "val_accuracy": [0.1, 0.5]}, ax=axes()))
    assert [list(part.lines[0].get_ydata()) for part in ax.figure.axes] == [[3, 2], [0.1, 0.5]]


def test_response_draws_rational_and_exact_filters():
    L, g = gs.laplacian(ring(500)), gs.responses.heat(1e8)
    ax = drawn(plot.response(g, L, ax=axes()))
    assert ax.get_xscale() == "symlog"
    assert_allclose(*(line.get_ydata() for line in ax.lines), atol=1e-6)
    ax = drawn(plot.response(gs.prepare_filter(lambda lam: lam < 0.01, L), ax=axes()))
    assert ax.lines[0].get_ydata().sum() == 15


@pytest.mark.parametrize("dimensions", [2, 3])
def test_signal_on_a_surface(dimensions):
    vertices = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 1]])[:, :dimensions]
    ax = drawn(plot.signal(gs.mesh_laplacian(vertices, [[0, 1, 2], [0, 2, 3]]), [0, 3, 0, 6]))
    assert len({*map(tuple, ax.collections[0].get_facecolor())}) == 2
    assert ax.figure.axes[1].get_ylim() == (1, 2)


def test_a_tangle_is_faded_and_thinned_and_a_small_graph_is_not():
    def edges_and_opacity(A):
        lines = plot.signal(A, noise(len(A)), noise(len(A), 2), ax=axes()).lines
        return sum(len(line.get_xdata()) for line in lines) // 3, lines[0].get_alpha()

    (few, bold), (some, faint) = (edges_and_opacity(1 - np.eye(n)) for n in (9, 400))
    assert few == 36
    assert 1000 < some < 400 * 399 / 2 / 4
    assert faint < bold / 4


def test_marked_nodes_and_the_chosen_epoch():
    coords = noise(9, 2)
    for marked in [2, 5], np.isin(range(9), [2, 5]):
        ax = drawn(plot.signal(ring(9), noise(9), coords, marked=marked, ax=axes()))
        assert_allclose(ax.collections[-1].get_offsets(), coords[[2, 5]])
    for marked in [9], [True, False], [0.5]:
        with pytest.raises(ValueError, match="marked must"):
            plot.signal(ring(9), noise(9), marked=marked, ax=axes())

    y = np.where(np.arange(60) % 2, np.arange(60) // 30, -1)
    model = gs.nn.NodeClassifier(rng=0).fit(path(60), noise(60, 3), y, val=np.arange(1, 60, 6))
    ax = drawn(plot.history(model.history, chosen=model.chosen_epoch, ax=axes()))
    assert ax.lines[-1].get_xdata()[0] == 1 + np.argmin(model.history["val_loss"])


def test_a_scaled_spline_is_drawn_on_an_axis_that_shows_it():
    ax = gs.plot.response(gs.responses.spline([1, 0.5, 0.2, 0], (0, 100), scale=1e-3))
    assert ax.get_xscale() == "symlog"
    heights = ax.lines[0].get_ydata()
    assert np.mean((heights > 0.1) & (heights < 0.9)) > 0.15


def test_gaps_leave_numbers_numbers_and_are_no_class():
    A, coords = path(4), np.eye(4, 2)
    style = {"s": range(1, 5), "linewidths": 1, "edgecolors": ["none", (0, 0, 1), "k", "k"]}
    ax = gs.plot.signal(A, [None, 0.5, 1, 2], coords, ax=axes(), **style)
    assert not gs.plot.signal(A, [np.array(0.5)] * 4, coords, ax=axes()).get_legend()
    gaps, points = ax.collections
    assert (points.get_array().tolist(), points.get_sizes().tolist()) == ([0.5, 1, 2], [2, 3, 4])
    assert gaps.get_sizes().tolist() == [1]
    pd, names = pytest.importorskip("pandas"), ["a", np.nan, "b", None]
    for x in names, pd.Series(names, dtype="string"):
        legend = gs.plot.signal(A, x, coords, ax=axes()).get_legend()
        assert [text.get_text() for text in legend.get_texts()] == ["a", "b"]


def test_sizes_follow_the_nodes_names():
    pd, nx = pytest.importorskip("pandas"), pytest.importorskip("networkx")
    x = pd.Series({"a": 10.0, "b": 20, "c": 30})
    (points,) = gs.plot.signal(nx.path_graph("cab"), x, s=x, ax=axes()).collections
    assert points.get_sizes().tolist() == points.get_array().tolist() == [30, 10, 20]
