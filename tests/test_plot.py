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
