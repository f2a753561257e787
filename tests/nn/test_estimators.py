"""Regression, several labels for each node, and scikit-learn's habits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec.nn.basic import BatchNorm
from graphspec.nn.losses import Labels, Targets

from ..oracles import noise
from .test_node_classifier import SAVED, planted


def quantities(n, labelled):
    """A node's own feature; and a mean of its neighbours', with a curve."""
    A, X, *_ = planted(n)
    truth = np.column_stack([X[:, 0], 4 * A @ X[:, 1] / A.sum(axis=1) + abs(X[:, 2])])
    return A, X, np.where(np.random.default_rng(1).random((n, 2)) < labelled, truth, np.nan), truth


def slope(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / 2e-6 for h in steps], x.shape)


@pytest.mark.parametrize("task", ["classes", "flags", "numbers"])
def test_each_losss_gradient(task):
    weights = np.ones((5, 1)) if task == "classes" else 1.0 * (noise(5, 3, seed=1) > -0.5)
    loss = Targets(np, Labels(task, np.arange(5), np.eye(3)[[0, 1, 2, 1, 0]], weights))
    assert_allclose(loss(z := 9 * noise(5, 3))[1], slope(lambda z: loss(z)[0], z), atol=1e-7)


def test_batch_norms_gradient():
    layer, x, dy = BatchNorm(3, measuring=True), 4 + noise(6, 3), noise(6, 3, seed=1)
    layer.params["gain"][:] = 2, -1, 0.5
    y, saved = layer.forward(x)
    assert_allclose(y, [2, -1, 0.5] * (x - x.mean(axis=0)) / x.std(axis=0), rtol=1e-4)
    dx, grads = layer.backward(dy, saved)
    assert_allclose(dx, slope(lambda x: (layer(x) * dy).sum(), x), atol=1e-7)
    assert_allclose(grads["gain"], (y * dy).sum(axis=0) / [2, -1, 0.5])


@pytest.mark.parametrize(("labelled", "least"), [(0.08, 0.85), (0.5, 0.95)])
def test_regression(labelled, least):
    A, X, y, truth = quantities(800, labelled)
    model = nn.NodeRegressor(rng=0).fit(A, X, y)
    fits = 1 - ((model.predict() - truth) ** 2).mean(axis=0) / truth.var(axis=0)
    assert fits.min() > least
    assert model.score(A, X, truth) == pytest.approx(fits.mean())
    assert model.report.overall["R²"] == pytest.approx(fits.mean(), abs=0.1)


@pytest.mark.parametrize("model", ["gcn", "spectral"])
def test_a_targets_units_change_nothing(model):
    A, X, y, _ = quantities(60, 0.5)
    plain = nn.NodeRegressor(model, rng=0, epochs=9).fit(A, X, y[:, 0]).predict()
    for unit, origin in (1e200, 0), (1e-200, 0), (1, 1e6):
        scaled = nn.NodeRegressor(model, rng=0, epochs=9).fit(A, X, unit * y[:, 0] + origin)
        assert_allclose((scaled.predict() - origin) / unit, plain, atol=5e-3)
    assert_allclose(nn.NodeRegressor(model, epochs=2).fit(A, X, 0 * y - 1).predict(), -1)


def test_regression_without_features_interpolates():
    points = np.random.default_rng(0).random((1000, 2))
    A, truth = gs.graphs.knn(points), np.sin(6 * points[:, 0]) * points[:, 1]
    y = np.where(np.arange(1000) < 60, truth, np.nan)
    harmonic = gs.interpolate(gs.laplacian(A), y, y == y)
    error = nn.NodeRegressor(rng=0).fit(A, None, y).predict() - truth
    assert np.linalg.norm(error) < 1.1 * np.linalg.norm(harmonic - truth)


@pytest.mark.parametrize("labelled", [0.1, 0.6])
def test_several_labels_for_each_node(labelled):
    A, X, y, truth = quantities(800, labelled)
    truth = truth > np.median(truth, axis=0)
    clf = nn.NodeClassifier(rng=0).fit(A, X, np.where(y == y, truth, -1))
    assert (clf.predict() == truth).mean(axis=0).min() > 0.82
    assert clf.score(y=truth) == pytest.approx((clf.predict() == truth).all(axis=1).mean())
    assert (clf.classes_.tolist(), [*clf.report.rows]) == ([0, 1], ["0", "1"])


@pytest.mark.parametrize("model", ["gcn", "spectral"])
@pytest.mark.parametrize("kind", [nn.NodeClassifier, nn.NodeRegressor])
def test_other_losses_on_every_device_and_from_a_file(tmp_path, device, kind, model):
    A, X, y, _ = quantities(30, 0.9)
    y, val = np.where(y == y, y > 0.5, np.nan), np.flatnonzero((y == y).any(axis=1))[:9]
    fitted = kind(model, rng=0, epochs=2, device=device).fit(A, X, y, val=val)
    fitted.save(tmp_path / "model")
    loaded = nn.load(tmp_path / "model")
    assert (type(loaded), str(loaded.report)) == (kind, str(fitted.report))
    assert loaded.get_params() == fitted.get_params() | {"device": None}
    for known in [None] * 30, y if model == "spectral" else None:
        expected = fitted._predicted(A, X + 1, known)
        assert_allclose(loaded._predicted(A, X + 1, known), expected, atol=1e-4)


def test_another_numbering_gives_the_same_model():
    A, X, _, y = planted(agree=0.5)  # so that propagation gets no weight
    clf, order = nn.NodeClassifier(rng=0).fit(A, X, y), np.random.default_rng(0).permutation(300)
    assert_allclose(
        clf.predict_proba(A[order][:, order], X[order]), clf.predict_proba()[order], atol=0.01
    )


def test_targets_of_the_wrong_kind():
    A, X, _, y = planted()
    for labels, message in [
        (np.r_[5, 5, 7 * np.arange(298)], "NodeRegressor"),
        (np.arange(300), "NodeRegressor"),
        (X[:, 0], "NodeRegressor"),
        (X, "NodeRegressor"),
        (2 * y - 1, "-1 means unknown"),
        (np.sign(X), "-1 means unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.NodeClassifier().fit(A, X, labels)
    one_each = np.where(np.arange(300) < 40, np.arange(300), -1)
    assert len(nn.NodeClassifier(epochs=1).fit(A, X, one_each).classes_) == 40
    with pytest.raises(TypeError, match="must hold numbers"):
        nn.NodeRegressor().fit(A, X, y.astype(str))
    with pytest.raises(ValueError, match="class_weight names 2"):
        nn.NodeClassifier(class_weight={2: 1}).fit(A, X, y)


@pytest.mark.parametrize("kind", [nn.NodeClassifier, nn.NodeRegressor, nn.SignalClassifier])
def test_scikit_learns_habits(kind):
    clone = pytest.importorskip("sklearn.base").clone
    A, X, _, y = planted(30)
    signals = kind is nn.SignalClassifier
    model, inputs = (kind(A, rng=0), (X, y[:4])) if signals else (kind(rng=0), (A, X, y))
    assert not hasattr(model, "classes_")
    assert clone(model.set_params(epochs="many")).get_params()["epochs"] == "many"
    with pytest.raises(TypeError, match="epochs"):
        model.fit(*inputs)
    with pytest.raises(ValueError, match="'depth' is not one of"):
        model.set_params(depth=3)
    model.set_params(epochs=2).fit(*inputs)
    for copy in clone(model).fit(*inputs), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(*inputs[:-1]), model.predict(*inputs[:-1]))
        assert copy.score(*inputs) == model.score(*inputs)


def test_the_fitted_graph_is_recognised_after_rounding_but_not_after_a_change(tmp_path):
    rng = np.random.default_rng(0)
    points = rng.random((300, 2))
    A, X = gs.graphs.knn(points, 6), 3 + rng.standard_normal((300, 5))
    y = np.where(np.arange(300) < 30, points[:, 0] > 0.5, -1)
    nn.NodeClassifier(rng=0, epochs=10).fit(A, X, y).save(tmp_path / "model.npz")
    model = nn.load(tmp_path / "model.npz")
    fitted = model.predict_proba()
    assert_array_equal(model.predict_proba(A.astype(np.float32), X.astype(np.float32)), fitted)
    assert_array_equal(model.predict_proba(A, X.round(6)), fitted)

    nudged, swapped, cut = X.copy(), X.copy(), A.tolil()
    nudged[299, 2] += 0.01
    swapped[[100, 101]] = X[[101, 100]]
    cut[7, A[[7]].indices[0]] = cut[A[[7]].indices[0], 7] = 0
    for changed in (A, nudged), (A, swapped), (cut.tocsr(), X):
        with pytest.raises(ValueError, match="not those that the model was fitted on"):
            model.predict_proba(*changed)


def saved_inputs(shift=0):
    pd = pytest.importorskip("pandas")
    k = np.arange(64) + shift
    size = np.where(k % 9 == 0, np.nan, np.exp(6 * np.cos(k) ** 9))
    return data.grid(8), pd.DataFrame({"size": size, "kind": np.array([*"abc"])[k % 3]})


@pytest.mark.parametrize("name", ["classes", "flags", "numbers"])
def test_models_of_format_2_still_open(name):
    """Beside each file is what the release that wrote it predicted for other features."""
    model = nn.load(SAVED / f"v2-{name}.npz")
    predict = getattr(model, "predict_proba", model.predict)
    assert_array_equal(predict(*saved_inputs()), predict())
    unlabelled = predict(*saved_inputs(5), y=[None] * 64)
    assert_allclose(unlabelled, np.loadtxt(SAVED / f"v2-{name}.txt"), atol=2e-3)
    with pytest.raises(ValueError, match="all unknown"):
        predict(*saved_inputs(5))
