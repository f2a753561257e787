"""A model's known labels are an input, and it never quietly goes on as a worse model."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec.cli import main

from ..oracles import noise
from .test_few_labels import draw
from .test_node_classifier import SAVED, planted


def quadrants(seed=0, n=1000):
    points = np.random.default_rng(seed).random((n, 2))
    truth = 2 * (points[:, 0] > 0.5) + (points[:, 1] > 0.5)
    return gs.graphs.knn(points), noise(n, 4, seed=seed), only(truth, draw(truth, 10, 0)), truth


def only(truth, nodes):
    return np.where(np.isin(np.arange(len(truth)), nodes), truth, -1)


def changed(A, rng):
    """With 1% of the nodes and edges removed, as many added, and all in another order.

    It also gives each node's old number. A new edge closes a triangle, as most real ones do, and a
    new node copies an old one's neighbours.
    """
    n = A.shape[0]
    edges = sp.triu(A, 1).tocoo()
    kept, some = rng.random(edges.nnz) > 0.01, rng.integers(edges.nnz, size=edges.nnz // 100)
    beyond = [rng.choice(A[[middle]].indices) for middle in edges.col[some]]
    added = np.array([edges.row[some], beyond])
    weights = np.append(edges.data[kept], np.full(added.shape[1], np.median(edges.data)))
    half = sp.coo_array((weights, np.hstack([np.array(edges.coords)[:, kept], added])), A.shape)
    old = np.append(rng.permutation(n)[n // 100 :], rng.integers(n, size=n // 100))
    is_new = np.arange(n) >= n - n // 100
    order = rng.permutation(n)
    return (half + half.T).tocsr()[old[order]][:, old[order]], old[order], is_new[order]


def named(A, names):
    return gs.io.LabelledGraph(A, np.array([*map(str, names)], object))


def lastfm():
    truth = np.load(data.path_of("lastfm.npz"))["labels"]
    return data.stored("lastfm"), None, only(truth, draw(truth, 8, 0)), truth


def cora():
    A, X, truth, *_ = gs.datasets.planetoid("cora", data.path_of("planetoid"))
    return A, X, only(truth, draw(truth, 20, 0)), truth


@pytest.mark.parametrize("problem", [lastfm, cora, lambda: planted(2000, 0.85, labelled=0.05)])
def test_a_saved_model_survives_a_change_of_one_percent(tmp_path, problem):
    A, X, y, truth = problem()
    nn.NodeClassifier(rng=0).fit(named(A, range(len(y))), X, y).save(tmp_path / "model")
    clf = nn.load(tmp_path / "model")
    before = np.mean(clf.predict() == truth)

    B, old, is_new = changed(A, np.random.default_rng(0))
    X, known = None if X is None else X[old], np.where(is_new, -1, y[old])
    names = [f"new {k}" if new else node for k, (node, new) in enumerate(zip(old, is_new))]
    by_names, by_y = clf.predict_proba(named(B, names), X), clf.predict_proba(B, X, y=known)
    assert_allclose(by_names, by_y, atol=1e-6)
    assert np.mean(by_y.argmax(axis=1) == truth[old]) == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("labelled", [0.05, 0.6])
@pytest.mark.parametrize("has_features", [True, False])
@pytest.mark.parametrize("task", ["classes", "flags", "numbers"])
def test_its_own_labels_give_its_own_predictions_in_any_order(task, has_features, labelled):
    A, X, y, _ = planted(600, labelled=labelled)
    if task != "classes":
        y = np.where((y[:, None] < 0) | (noise(600, 2) > 1), np.nan, np.c_[y, X[:, 0] > 0])
    kind, unit = (nn.NodeRegressor, 50) if task == "numbers" else (nn.NodeClassifier, 1)
    model = kind(rng=0, epochs=9).fit(A, X if has_features else None, unit * y)
    predict, order = getattr(model, "predict_proba", model.predict), noise(600).argsort()
    moved = predict(A[order][:, order], X[order] if has_features else None, unit * y[order])
    assert_allclose(moved, predict()[order], atol=unit * 1e-3)
    assert_allclose(predict(y=unit * y), predict(), atol=unit * 1e-3)


def test_new_labels_are_spread_on_a_graph_that_it_has_never_seen():
    A, _, y, _ = quadrants()
    clf = nn.NodeClassifier(rng=0).fit(A, None, y)
    A, _, y, truth = quadrants(seed=1, n=1500)
    assert clf.score(A, y=truth, known=y) > 0.88
    assert clf.score(A, y=3 - truth, known=np.where(y < 0, -1, 3 - y)) > 0.88
    with pytest.raises(ValueError, match="has the label 7"):
        clf.predict(A, y=np.where(y < 0, -1, 7))


def test_without_names_it_asks_for_the_labels_that_it_needs():
    A, X, y, truth = quadrants()
    clf = nn.NodeClassifier(rng=0).fit(A, X, y)
    larger = sp.block_diag([A, [[0]]]), np.vstack([X, X[:1]])
    with pytest.raises(ValueError, match=r"\d+% without them, against \d+%.*all unknown"):
        clf.predict(*larger)
    assert np.mean(clf.predict(*larger, y=[*y, -1])[:-1] == truth) > 0.88
    assert np.mean(clf.predict(*larger, y=[None] * 1001)[:-1] == truth) < 0.7


def test_it_goes_on_where_its_labels_add_nothing():
    A, X, *_ = planted(600, agree=0.5)
    clf = nn.NodeClassifier(rng=0).fit(A, X, np.where(np.arange(600) < 400, X[:, 0] > 0, -1))
    A, X, *_ = planted(200, agree=0.5, seed=1)
    assert clf.score(A, X, X[:, 0] > 0) > 0.95


def test_numbers_that_name_other_nodes_are_not_trusted():
    nx = pytest.importorskip("networkx")
    (A, _, y, truth), other = quadrants(), quadrants(seed=1)[0]
    clf = nn.NodeClassifier(rng=0).fit(G := nx.from_scipy_sparse_array(A), None, y)
    G.remove_node(0)
    assert np.mean(clf.predict(G) == truth[1:]) > 0.88
    with pytest.raises(ValueError, match="only 0 of its 40 labels"):
        clf.predict(nx.from_scipy_sparse_array(other))


def test_a_model_that_cannot_spread_labels_says_so():
    A, X, y, _ = planted(60)
    with pytest.raises(ValueError, match="cannot spread labels"):
        nn.NodeClassifier("gcn", epochs=2).fit(A, X, y).predict(A, X, y)


def test_on_the_command_line(tmp_path, monkeypatch, capsys):
    pd, mmwrite = pytest.importorskip("pandas"), pytest.importorskip("scipy.io").mmwrite
    monkeypatch.chdir(tmp_path)
    A, _, y, truth = quadrants()
    B = sp.block_diag([A, [[0, 1], [1, 0]]])
    for name, graph in ("old", A), ("new", B):
        edges = sp.triu(graph).tocoo()
        pd.DataFrame({"source": edges.row + 1, "target": edges.col + 1}).to_csv(
            f"{name}.csv", index=False
        )
        mmwrite(f"{name}.mtx", graph)
    pd.Series(y, np.arange(1, 1001), name="label")[y >= 0].to_csv("y.csv", index_label="node")

    def accuracy(command):
        if main(f"classify {command} -o out.csv".split()):
            return capsys.readouterr().err
        labels = pd.read_csv("out.csv", index_col="node").label
        return np.mean(labels.loc[np.arange(1, 1001)] == truth)

    for ending in "csv", "mtx":
        before = accuracy(f"old.{ending} --labels y.csv --save-model m.npz --time-limit 600")
        unchanged = pytest.approx(before, abs=0.01)
        assert before > 0.88
        assert accuracy(f"old.{ending} --load-model m.npz") == before
        assert accuracy(f"new.{ending} --load-model m.npz --labels y.csv") == unchanged
        assert accuracy(f"new.{ending} --load-model m.npz --no-labels") < 0.7
        by_ids = accuracy(f"new.{ending} --load-model m.npz")
        assert by_ids == unchanged if ending == "csv" else "--no-labels" in by_ids


def test_a_model_of_format_3_opens():
    """The text file holds what the release that wrote it predicted for this changed graph."""
    A, X = data.grid(8)[1:, 1:], np.cos(np.arange(3.0, 192)).reshape(63, 3)
    found = nn.load(SAVED / "v3-classes.npz").predict_proba(named(A, range(1, 64)), X)
    assert_allclose(found, np.loadtxt(SAVED / "v3-classes.txt"), atol=2e-3)


def test_sample_weights_count_in_the_fit_and_in_the_choice():
    A, X, _, truth = planted(800)
    is_wrong = np.arange(800) < 500
    y = np.where(np.arange(800) < 700, truth ^ is_wrong, -1)
    for model in "spectral", "gcn":
        clf = nn.NodeClassifier(model, rng=0)
        assert np.mean(clf.fit(A, X, y).predict() == truth) < 0.5
        weights = np.where(is_wrong, 1e-3, 1)
        assert np.mean(clf.fit(A, X, y, sample_weight=weights).predict() == truth) > 0.85
        dropped = clf.fit(A, X, y, sample_weight=7.0 * ~is_wrong).predict_proba()
        assert_array_equal(dropped, clf.fit(A, X, np.where(is_wrong, -1, y)).predict_proba())
    for bad in np.ones(3), -weights, weights * np.nan, 1.0 * (y == 1):
        with pytest.raises(ValueError, match="sample_weight"):
            clf.fit(A, X, y, sample_weight=bad)


@pytest.mark.parametrize("labelled", [0.05, 0.6])
@pytest.mark.parametrize("ticks", [1, 3, 6, 12])
def test_a_time_limit_gives_the_best_model_so_far(monkeypatch, tmp_path, ticks, labelled):
    A, X, y, truth = planted(600, 0.95, labelled=labelled)
    clock = itertools.count()  # which moves on each time that it is read
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    clf = nn.NodeClassifier(rng=0, time_limit=ticks - 0.5, progress=False).fit(A, X, y)
    monkeypatch.undo()
    assert len(clf.history["loss"]) <= ticks
    assert clf.score(y=truth) > 0.9
    clf.save(tmp_path / "model")
    assert_allclose(
        nn.load(tmp_path / "model").predict_proba(A, X, y), clf.predict_proba(), atol=1e-3
    )


def test_columns_that_repeat_the_labels_or_number_the_nodes_are_left_out():
    pd = pytest.importorskip("pandas")
    A, _, y, _ = quadrants()
    expected = nn.NodeClassifier(rng=0).fit(A, None, y)
    for X in [
        pd.DataFrame({"note": np.array(["sw", "nw", "se", "ne", ""])[y]}),
        pd.DataFrame({"id": noise(1000).argsort(), "code": 10 * y}),
        sp.csr_array(y[:, None] == np.arange(4)),
        y[:, None],
    ]:
        with pytest.warns(UserWarning, match="left out"):
            clf = nn.NodeClassifier(rng=0).fit(A, X, y)
        assert_array_equal(clf.predict_proba(A, X), expected.predict_proba())
        assert clf.val_accuracy == expected.val_accuracy < 1


@pytest.mark.parametrize("features", ["points", "noise"])
def test_features_that_add_nothing_cost_nothing_with_one_label_for_each_class(features):
    make_moons = pytest.importorskip("sklearn.datasets").make_moons
    losses = []
    for seed in range(3):
        points, truth = make_moons(1000, noise=0.08, random_state=seed)
        A, y = gs.graphs.knn(points), only(truth, draw(truth, 1, seed))
        X = points if features == "points" else noise(1000, 40, seed=seed)
        scores = [nn.NodeClassifier(rng=0).fit(A, x, y).score(y=truth) for x in (None, X)]
        losses.append(scores[0] - scores[1])
    assert np.mean(losses) <= 0


def test_other_features_on_the_same_graph_do_not_get_its_labels_by_position():
    A, X, y, _ = quadrants()
    clf, other = nn.NodeClassifier(rng=0).fit(A, X, y), X.copy()
    other[:100] = noise(100, 4, seed=1)
    with pytest.raises(ValueError, match="the graph or the features are not those"):
        clf.predict(A, other)
