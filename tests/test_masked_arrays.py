"""What lies under a mask is never used. A masked number counts as NaN."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphspec as gs

A = gs.graphs.path(5)
L = gs.laplacian(A)
X = np.ma.masked_equal([0, 1, 99, 99, 4], 99)
COLUMN = X[:, None]
VERTICES = np.ma.masked_equal([[0, 0], [1, 0], [0, 99]], 99)

REFUSED = {
    "signal": lambda: L @ X,
    "mass": lambda: gs.laplacian(A, mass=X + 1),
    "restart": lambda: gs.pagerank(A, restart=X),
    "rows": lambda: L @ [*COLUMN],
    "nested rows": lambda: L @ [[row] for row in COLUMN],
    "one row": lambda: L @ [[0], *COLUMN[1:]],
    "adjacency": lambda: gs.laplacian([*np.ma.masked_equal(A.toarray(), 0)]),
    "spline": lambda: gs.responses.spline(X, (0, 4)),
    "points": lambda: gs.graphs.knn(COLUMN, 2),
    "vertices": lambda: gs.mesh_laplacian(VERTICES, [[0, 1, 2]]),
    "features": lambda: gs.nn.NodeClassifier().fit(A, COLUMN, [0, 0, 1, 1, 1]),
    "objects": lambda: gs.nn.NodeClassifier().fit(A, COLUMN.astype(object), [0, 0, 1, 1, 1]),
    "signals": lambda: gs.nn.SignalClassifier(A).fit(np.ma.hstack([COLUMN] * 4), [0, 0, 1, 1]),
    "response": lambda: gs.apply_filter(lambda lam: np.ma.divide(1, lam), L, np.ones(5)),
    "known": lambda: gs.interpolate(L, X, np.ones(5, bool)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_where_nan_is(name):
    with pytest.raises(ValueError, match=r"nan|finite"):
        REFUSED[name]()


@pytest.mark.parametrize("known", [~np.isnan(X), np.isfinite(X), ~X.mask, X >= 0])
def test_interpolation_fills_it_in(known):
    assert_allclose(gs.interpolate(L, X, known), np.arange(5), atol=1e-5)


def test_a_layer_passes_it_on_as_nan():
    assert np.isnan(gs.nn.Dense(1, 1, rng=0)(COLUMN)).ravel().tolist() == X.mask.tolist()


@pytest.mark.parametrize(
    "g", [gs.responses.heat(1), gs.responses.power(-1), gs.responses.spline([1, 2, 3, 4], (0, 4))]
)
def test_a_response_passes_it_on_as_nan(g):
    assert np.isnan(g(X)).tolist() == X.mask.tolist()


def test_a_softmax_passes_it_on_as_nan():
    assert np.isnan(gs.nn.softmax(X[None])).all()


@pytest.mark.parametrize(
    ("dtype", "size", "text"),
    [
        ("datetime64[D]", 1, "1970-01-02"),
        ("datetime64[ns]", 10**9, "1970-01-01 00:00:01"),
        ("datetime64[ns]", 1, "1970-01-01T00:00:00.000000001"),
        ("timedelta64[ns]", 10**9, "0:00:01"),
    ],
)
def test_a_time_is_written_as_one_unless_it_is_masked(dtype, size, text):
    times = np.ma.array(np.array([size, 7]).astype(dtype), mask=[False, True])
    gs.io.write_table(stream := io.StringIO(), ["a", "b"], {"t": times})
    assert stream.getvalue().splitlines()[1:] == [f"a,{text}", "b,"]


def test_it_is_written_as_an_empty_cell():
    gs.io.write_table(stream := io.StringIO(), [*"abcde"], {"x": X})
    assert stream.getvalue().split() == ["node,x", "a,0", "b,1", "c,", "d,", "e,4"]


def test_rows_in_a_list_or_a_dict_keep_their_masks():
    rows = [*COLUMN]
    filled = gs.interpolate(L, rows, [~np.isnan(row) for row in rows])
    assert_allclose(filled[:, 0], np.arange(5), atol=1e-5)
    expected = gs.nn.NodeRegressor(rng=0).fit(A, None, COLUMN).predict()
    for y in rows, dict(enumerate(rows)):
        assert_allclose(gs.nn.NodeRegressor(rng=0).fit(A, None, y).predict(), expected)
