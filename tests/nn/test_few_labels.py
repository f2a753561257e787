"""The default model beside simple baselines, where labels are few, uneven or misleading."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec._learning import labels as reading
from graphspec.nn.losses import Labels

from ..oracles import noise
from .test_node_classifier import planted


@pytest.fixture(scope="module")
def cora():
    return gs.datasets.planetoid("cora", data.path_of("planetoid"))


def draw(y, counts, seed):
    rng, counts = np.random.default_rng(seed), np.broadcast_to(counts, y.max() + 1)
    return np.hstack([rng.choice(np.flatnonzero(y == c), k, False) for c, k in enumerate(counts)])


def propagated(A, y, train):
    L, seeds = gs.laplacian(A + sp.eye_array(len(y)), "normalized"), np.zeros((len(y), y.max() + 1))
    seeds[train, y[train]] = 1
    return gs.apply_filter(gs.responses.pagerank(0.1), L, seeds).argmax(axis=1)


@pytest.mark.parametrize(("count", "baseline"), [(1, 0.52), (2, 0.62), (5, 0.74)])
def test_a_few_labels_for_each_class(cora, count, baseline):
    runs = []
    for seed in range(5):
        p = (
            nn.NodeClassifier(rng=seed)
            .fit(*cora[:3], train=draw(cora.y, count, seed))
            .predict_proba()
        )
        runs.append([(p.argmax(axis=1) == cora.y).mean(), p.max(axis=1).mean()])
        assert np.bincount(p.argmax(axis=1)).max() < 0.5 * len(p)
    accuracy, confidence = np.mean(runs, axis=0)
    assert accuracy > baseline - 0.01
    assert abs(confidence - accuracy) < 0.1


@pytest.mark.parametrize(("features", "count"), [(None, 1), (None, 5), (noise(2708, 40), 10)])
def test_without_useful_features_it_matches_label_propagation(cora, features, count):
    gains = []
    for seed in range(4):
        train = draw(cora.y, count, seed)
        ours = nn.NodeClassifier(rng=seed).fit(cora.A, features, cora.y, train=train).predict()
        gains.append(np.mean(ours == cora.y) - np.mean(propagated(cora.A, cora.y, train) == cora.y))
    assert np.mean(gains) > -0.01


def test_a_rare_class_is_found_and_weights_trade_precision_for_recall(cora):
    y = (cora.y == 2).astype(int)
    train, recalls = draw(y, [980, 20], 0), []
    for weight in None, {1: 5}, "balanced":
        clf = nn.NodeClassifier(class_weight=weight, rng=0).fit(cora.A, cora.X, y, train=train)
        recalls.append(clf.predict()[y == 1].mean())
        assert clf.report.overall["majority rate"] == 0.98
        assert clf.report.rows["1"]["nodes"] == 20
    assert 0.5 < recalls[0] < recalls[1] < recalls[2]


@pytest.mark.parametrize("labelled", [0.05, 0.4])
def test_probabilities_match_the_true_ones(labelled):
    A, rng, X = planted(2000, 0.5)[0], np.random.default_rng(1), noise(2000, 2, seed=5)
    true = 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    y = np.where(rng.random(2000) < labelled, rng.random(2000) < true, -1)
    p = nn.NodeClassifier(rng=0).fit(A, X, y).predict_proba()[:, 1]
    assert abs(p - true).mean() < 0.9 / np.sqrt(2000 * labelled) + 0.02


def test_a_curved_boundary_is_found_from_sixty_labels():
    A, X = planted(900, 0.5)[0], noise(900, 3, seed=2)
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    assert nn.NodeClassifier(rng=0).fit(A, X, y, train=draw(y, 30, 0)).score(y=y) > 0.8


def test_the_labels_that_were_set_aside_train_too():
    # The nodes come in pairs. Some pairs are set aside whole, and only their labels tell.
    y = np.arange(600) // 2 % 2
    A = data.undirected(np.arange(0, 600, 2), np.arange(1, 600, 2), 600)
    clf = nn.NodeClassifier(rng=0, epochs=20).fit(A, None, y)
    assert (clf.report.nodes, clf.score(y=y)) == (120, 1)


def test_folds_hold_out_each_label_once_and_never_a_whole_class():
    codes = np.repeat(np.arange(4), [1, 3, 3, 9])
    masks = reading.folds(Labels.of(np.arange(16), codes, 4), np.random.default_rng(0))
    assert_array_equal(sum(masks), codes > 0)
    assert [np.bincount(codes[mask]).tolist() for mask in masks] == [[0, 1, 1, 3]] * 3


def test_the_report_agrees_with_scikit_learn_and_knows_its_limits():
    metrics = pytest.importorskip("sklearn.metrics")
    A, X, _, y = planted(agree=0.6)
    y[:12], val = 2, np.arange(6, 200)
    clf = nn.NodeClassifier("gcn", rng=0, epochs=20).fit(A, X, y, val=val)  # which has no blend
    expected = metrics.precision_recall_fscore_support(
        y[val], clf.predict()[val], zero_division=np.nan
    )
    for name, values in zip(["precision", "recall", "F1", "nodes"], expected):
        assert_allclose([row[name] for row in clf.report.rows.values()], values)
    assert clf.val_accuracy == metrics.accuracy_score(y[val], clf.predict()[val])
    assert "figures for 2 rest on too few nodes" in str(clf.report)
    clf.set_params(model="spectral")
    assert "8 nodes are too few" in str(clf.fit(A, X, y, train=np.arange(12, 20)).report)
    assert "too few labels" in str(clf.fit(A, X, y, train=[12, 13]).report)


def test_a_tall_network_takes_over_where_depth_pays(tmp_path):
    # The label is the parity of two features, one from each neighbour on a ring.
    A, X = gs.graphs.ring(1500), np.sign(noise(1500, 1))
    y = (np.roll(X, 1) * np.roll(X, -1) > 0).ravel().astype(int)
    clf = nn.NodeClassifier(rng=0, epochs=150).fit(A, X, y, train=np.arange(1000))
    assert (clf.predict() == y)[1000:].mean() > 0.97
    assert "tall" in [member.design.form for member in clf._fitted.ensemble.members]
    clf.save(tmp_path / "model")
    # What else is in the graph changes nothing.
    beside = sp.block_diag([A, gs.graphs.grid(20, 20)]), np.vstack([X, np.ones((400, 1))])
    alone = clf.predict_proba(A[::-1, ::-1], X[::-1])[::-1]
    assert_allclose(nn.load(tmp_path / "model").predict_proba(*beside)[:1500], alone, atol=1e-3)
