"""Features and labels in DataFrames, as people have them."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from graphspec import nn
from graphspec._learning.features import Scaling
from graphspec._learning.tables import Table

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
    with pytest.raises(ValueError, match="one column named 'c'"):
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
        (X, {name(0): 0, name(99): 1}, "no node has such a name"),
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


def named():
    A, X, y, _ = planted(60)
    names, order = [f"n{k}" for k in range(60)], np.random.default_rng(0).permutation(60)
    G = nx.relabel_nodes(nx.from_scipy_sparse_array(A), names.__getitem__)
    return G, pd.DataFrame(X, names).iloc[order], pd.Series(y, names).iloc[order]


@pytest.mark.filterwarnings("error")
def test_an_adjacency_in_a_frame_and_a_nullable_mask_are_matched_by_name():
    G, X, y = named()
    expected = quick().fit(G, X, y).predict_proba()
    clf = quick().fit(nx.to_pandas_adjacency(G), X, y, train=(y >= 0).astype("boolean"))
    assert_allclose(clf.predict_proba(), expected, atol=1e-6)


def test_rows_without_names_beside_moved_rows_give_a_warning():
    G, X, y = named()
    expected = quick().fit(G, X, y).predict_proba()
    for features, labels in (X, y[[*G]].to_numpy()), (X.loc[[*G]].reset_index(drop=True), y):
        with pytest.warns(UserWarning, match="give it the same index"):
            clf = quick().fit(G, features, labels)
        assert_allclose(clf.predict_proba(), expected, atol=1e-6)
    with pytest.warns(UserWarning, match="give it the same index"):
        clf.score(G, X, y.to_numpy())


def test_train_takes_names_or_places_and_refuses_what_could_be_either():
    G, X, y = named()
    expected = quick().fit(G, X, y).predict_proba()
    for train in y.index[y >= 0], pd.Series([*G], [*G]).isin(y.index[y >= 0]):
        assert_array_equal(quick().fit(G, X, y, train=train).predict_proba(), expected)
    backwards = nx.path_graph([3, 2, 1, 0])
    with pytest.raises(ValueError, match="names or their positions"):
        quick().fit(backwards, None, [*"abcd"], train=[0, 1])
    clf = quick().fit(backwards, None, [*"abcd"], train=np.array([0, 1], object))
    assert clf.classes_.tolist() == ["c", "d"]


def test_without_features_the_nodes_must_keep_their_order():
    clf = quick().fit(nx.path_graph("abcd"), None, {"a": 0, "d": 1})
    assert_array_equal(clf.predict(nx.path_graph("abcd")), clf.predict())
    with pytest.raises(ValueError, match="by their order"):
        clf.predict(nx.path_graph("dcba"))


@pytest.mark.parametrize("kind", [nn.NodeClassifier, nn.NodeRegressor])
def test_score_finds_the_columns_of_y_by_name(kind):
    A, X, _, truth = planted(60)
    y = pd.DataFrame({"b": truth, "a": 1 - truth})
    model = kind(rng=0, epochs=5).fit(A, X, y)
    assert model.score(y=y[["a", "b"]]) == model.score(y=y) > 0.5
    with pytest.raises(ValueError, match="different names"):
        model.fit(A, X, y[["a", "a"]])


def test_an_accent_is_one_level_however_it_is_stored():
    (column,) = Table.of(pd.DataFrame({"town": ["S\u00e3o", "Sa\u0303o"]})).columns
    assert column.tolist() == ["S\u00e3o"] * 2


def test_dates_of_every_type_are_seconds():
    days = pd.Series(pd.to_datetime(["1970-01-02", None, "1970-01-04"]))
    spans = pd.to_timedelta([250, None, 500], "ms")
    frame = pd.DataFrame(
        {"a": days, "b": days.dt.date, "c": days.dt.to_period("D"), "d": days.astype(object)}
    )
    *dates, seconds = Table.of(frame.assign(e=spans)).columns
    assert_array_equal(dates, [[86400, np.nan, 3 * 86400]] * 4)
    assert_array_equal(seconds, [0.25, np.nan, 0.5])


@pytest.mark.parametrize("levels", [("no", "yes", "maybe"), ("00", "01", "A")])
def test_a_level_is_recognised_when_it_is_read_as_a_number(levels):
    A, _, y, truth = planted(60)
    X = pd.DataFrame({"it": np.take(levels, np.arange(60) % 3)})
    clf = quick().fit(A, X, y)
    expected = clf.predict_proba(A, X.assign(it=np.take(levels, truth)))
    assert_array_equal(clf.predict_proba(A, X.assign(it=truth)), expected)


@pytest.mark.parametrize("spelling", [("False", "True"), ("no", "yes"), ("00", "01")])
def test_a_copy_of_the_labels_is_found_in_another_spelling(spelling):
    A, X, y, _ = planted(60)
    text, numbers = np.array([*spelling, None])[y], np.where(y < 0, np.nan, y)
    for column, labels in (numbers, text), (text, numbers):
        with pytest.warns(UserWarning, match="'it' holds the labels"):
            assert (
                "it" not in quick().fit(A, pd.DataFrame(X).assign(it=column), labels).feature_names
            )


@pytest.mark.filterwarnings("ignore:.*seldom repeats")
def test_mistakes_in_features_and_labels_are_named():
    A, X, y, truth = planted(60)
    with pytest.warns(UserWarning, match=r"has '\?' among its numbers"):
        quick().fit(A, pd.DataFrame({"a": [*range(29), "?"] * 2}), y)
    with pytest.warns(UserWarning, match="column 0 of y has no 0"):
        quick().fit(A, X, np.column_stack([2 * truth - 1, truth]))
    with pytest.raises(ValueError, match="never repeats"):
        quick().fit(A, pd.DataFrame({"a": [f"n{k}" for k in range(60)]}), y)
    with pytest.raises(TypeError, match="not Interval"):
        quick().fit(A, X, pd.cut(X[:, 0], 2))
    with pytest.raises(ValueError, match="too large"):
        quick().fit(A, X, truth * 1e30)
    with pytest.raises(TypeError, match="must hold numbers"):
        nn.NodeRegressor().fit(A, X, pd.date_range("2020", periods=60))
    for huge in X * 1e25, X * -1e100, sp.eye_array(60) * 1e100:
        with pytest.raises(ValueError, match="scaling='auto'"):
            quick(scaling=None).fit(A, huge, y)


@pytest.mark.filterwarnings("error")
def test_the_unit_of_the_weights_changes_nothing():
    A, X, y, _ = planted(60)
    expected = nn.NodeClassifier(rng=0, epochs=1).fit(A, X, y).predict_proba()
    for scale in 2.0**-14, 2.0**-330, 2.0**330:
        assert_allclose(
            nn.NodeClassifier(rng=0, epochs=1).fit(scale * A, X, y).predict_proba(),
            expected,
            atol=1e-5,
        )


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "category", "Sparse[int64]"])
@pytest.mark.parametrize("has_every_node", [False, True])
def test_long_integer_labels_stay_whole_beside_gaps(dtype, has_every_node):
    G, X, y = named()
    first = 2**60 + 1  # its neighbours are all the same float
    labels = (y[y >= 0] + first).astype(dtype)
    if has_every_node:
        labels = (
            labels.astype(object if "Sparse" in dtype else dtype).convert_dtypes().reindex(y.index)
        )
    expected = [first + int(label) for label in quick().fit(G, X, y).predict()]
    assert [int(label) for label in quick().fit(G, X, labels).predict()] == expected


@pytest.mark.filterwarnings("error")
def test_a_column_in_other_units_is_named():
    A, X, y, _ = planted(60)
    days = pd.Series(pd.to_datetime(20_000 + 99 * X[:, 0], unit="D"))
    frame = pd.DataFrame(
        {"kind": [*"ab"] * 30, "size": np.append(np.nan, X[1:, 1]), "joined": days}
    )
    clf = quick().fit(A, frame, y)
    clf.predict(A, frame.assign(size=np.append(1e6, X[1:, 1])))
    for method in clf.predict, clf.predict_proba:
        with pytest.warns(UserWarning, match="'joined' is far outside") as caught:
            method(A, frame.assign(joined=days.dt.as_unit("ms").astype("int64")[5:]))
        assert {each.filename for each in caught} == {__file__}


def test_dates_may_come_as_text_after_fitting():
    A, X, y, _ = planted(60)
    frame = pd.DataFrame({"joined": pd.to_datetime((20_000 + 99 * X[:, 0]).round(), unit="D")})
    clf = quick().fit(A, frame, y)
    assert_array_equal(clf.predict_proba(A, frame.astype(str)), clf.predict_proba(A, frame))
