"""Features and labels in DataFrames, as people have them."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from graphspec import nn
from graphspec.nn.features import Scaling

from ..oracles import dense, noise
from .test_node_classifier import planted, quick

pd = pytest.importorskip("pandas")
nx = pytest.importorskip("networkx")

SIGN = noise(300, seed=3) > 0
JITTER = noise(300, seed=4)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(SIGN),
        pd.Series(SIGN, dtype="boolean").mask(JITTER > 2.2),
        pd.Series(SIGN * 5 + 3, dtype="Int64").mask(JITTER > 2.2),
        pd.Series([[None, True][k] for k in SIGN * 1]),
        pd.Series(JITTER).mask(SIGN),  # that it is missing is what tells
        pd.Series(np.where(SIGN, "b", np.where(JITTER > 0, "a", "c"))),
        pd.Series(np.where(SIGN, 2, np.where(JITTER > 0, 1, 3)), dtype="category"),
        pd.Series(np.where(SIGN, "x", None), dtype="string"),
        pd.Series(pd.to_datetime(SIGN * 900 + JITTER, unit="D", utc=True)),
        pd.Series(np.exp(12 * SIGN + 2 * JITTER)).mask(JITTER > 2.5, 1e30),
    ],
)
def test_each_kind_of_column_is_used(tmp_path, column):
    A, y = planted(agree=0.5)[0], np.where(SIGN, "yes", "no")
    X = pd.DataFrame({"noise": noise(300), "it": column})
    clf = nn.NodeClassifier(rng=0, epochs=5).fit(A, X, y, train=np.arange(100))
    assert clf.score(y=y) > 0.96
    clf.save(tmp_path / "model")
    turned = X[["it", "noise"]].assign(extra=0)[::-1].reset_index(drop=True)
    assert nn.load(tmp_path / "model").score(A[::-1, ::-1], turned, y[::-1]) > 0.96


@pytest.mark.parametrize("levels", [20, 40, 400])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_one_hot_columns_do_not_change_how_measurements_are_scaled(levels, store):
    measured, hot = 50 + 7 * noise(900, 3), np.eye(levels)[np.arange(900) % levels]
    X = store(np.hstack([measured, hot]))
    expected = np.hstack([(measured - measured.mean(axis=0)) / measured.std(axis=0), hot])
    assert_allclose(dense(Scaling.fit(X, "auto", 2).apply(X)), expected, atol=1e-5)


def test_a_measurement_beside_words_stays_out_of_their_rows():
    words, years = (noise(200, 60) > 1) * 1.0, 2000 + noise(200, 1, seed=1)
    X = np.hstack([years, words])
    expected = np.hstack([nn.row_normalize(words), (years - years.mean()) / years.std()])
    assert_allclose(dense(Scaling.fit(X, "auto", 1).apply(X)), expected, atol=1e-5)


def test_columns_that_cannot_be_used_are_named():
    A, X, y, _ = planted(60)
    X = pd.DataFrame(X, columns=[*"abcd"])
    with pytest.warns(UserWarning, match="'a' holds text"):
        quick().fit(A, X.astype({"a": str}), y)
    with pytest.raises(ValueError, match="'b' is infinite at node 0"):
        quick().fit(A, X.assign(b=np.inf), y)
    clf = quick().fit(A, X, y)
    with pytest.raises(ValueError, match="as in 'c'"):
        clf.predict(A, X.drop(columns="c"))
    with pytest.raises(TypeError, match="'d' must hold numbers"):
        clf.predict(A, X.assign(d="high"))
    assert_array_equal(clf.predict(A, X.to_numpy()), clf.predict())


def test_the_labels_are_no_feature_but_a_very_good_feature_is_kept():
    A, X, y, truth = planted(60)
    X, names = pd.DataFrame(X), np.array(["ant", "bee", None])
    for column, labels in (y, y), (names[truth], names[y]), (truth, pd.Series(y, name="it")):
        with pytest.warns(UserWarning, match="'it' holds the labels"):
            assert "it" not in quick().fit(A, X.assign(it=column), labels).feature_names
    with warnings.catch_warnings(action="error"):
        assert "it" in quick().fit(A, X.assign(it=truth), y).feature_names


@pytest.mark.parametrize("name", [lambda k: f"n{k}", lambda k: 1000 - 7 * k, lambda k: (k, "a")])
def test_rows_are_matched_by_name(name):
    A, X, y, _ = planted(60)
    expected = quick().fit(A, X, y, train=(y >= 0) & (np.arange(60) < 50)).predict_proba()
    G = nx.relabel_nodes(nx.from_scipy_sparse_array(A), name)
    index, rng = pd.Index([*G], tupleize_cols=False), np.random.default_rng(0)
    train = pd.Series((y >= 0) & (np.arange(60) < 50), index).iloc[rng.permutation(60)]
    X, y = pd.DataFrame(X, index), pd.Series(y, index).iloc[rng.permutation(60)]
    shuffled = X.iloc[rng.permutation(60)]
    for graph, features in (G, shuffled), (A, X):
        for labels in y, y[y >= 0], y[y >= 0].to_dict():
            clf = quick().fit(graph, features, labels, train=train)
            assert_allclose(clf.predict_proba(), expected, atol=1e-6)
    assert_allclose(clf.predict_proba(G, shuffled), expected, atol=1e-6)
    assert clf.score(y=y) == clf.score(G, shuffled, y) == clf.score(y=y[index].to_numpy())
    for features, labels, message in [
        (X[1:], y, "no row for the node"),
        (pd.concat([X, X[:1]]), y, "two rows"),
        (X, {name(0): 0, name(99): 1}, "not a node"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick().fit(G, features, labels)


@pytest.mark.parametrize("name", [int, str, lambda k: k + 1])
def test_a_default_index_against_another_order_offers_both_readings(name):
    A, X, y, _ = planted(60)
    order, expected = np.random.default_rng(0).permutation(60), quick().fit(A, X, y).predict_proba()
    G = nx.relabel_nodes(nx.from_scipy_sparse_array(A), lambda k: name(int(order[k])))
    by_number, by_place, nodes = pd.DataFrame(X[order.argsort()]), pd.DataFrame(X), list(G)
    with pytest.raises(ValueError, match=r"sorted\(nodes, key=int\).*X.set_axis\(nodes\)"):
        quick().fit(G, by_number, y)
    for fixed in by_number.set_axis(sorted(nodes, key=int)).loc[nodes], by_place.set_axis(nodes):
        assert_allclose(quick().fit(G, fixed, y).predict_proba(), expected, atol=1e-6)


def test_a_shuffled_index_beside_a_matrix_offers_both_readings():
    A, X, y, _ = planted(60)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"y.sort_index\(\).*y.reset_index"):
        quick().fit(A, X, shuffled)
    expected = quick().fit(A, X, y).predict_proba()
    for labels in shuffled.sort_index(), shuffled[shuffled >= 0]:
        assert_array_equal(quick().fit(A, X, labels).predict_proba(), expected)
