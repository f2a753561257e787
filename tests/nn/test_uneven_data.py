"""Labels that are sparse, uneven or unequally weighted, and nodes unlike the fitted ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs
from graphspec import nn
from graphspec._learning.report import report_on
from graphspec.cli import main
from graphspec.nn.losses import Labels

from ..oracles import noise


def r2(truth, predicted):
    return 1 - np.mean((truth - predicted) ** 2) / truth.var()


def plane(seed, n=400):
    points = np.random.default_rng(seed).random((n, 2))
    return gs.graphs.knn(points), points


def first(count, values):
    return np.where(np.arange(len(values)) < count, values, np.nan)


@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("seed", [1, 5])
def test_a_new_node_without_edges_gets_a_moderate_value(seed, width):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 4, 400)
    upper = np.triu(rng.random((400, 400)) < np.where(group[:, None] == group, 0.25, 0.02), 1)
    A, values = sp.csr_array(1.0 * (upper + upper.T)), group + 0.5 * rng.standard_normal(400)
    y = np.where(rng.random(400) < 0.3, values, np.nan)
    X = noise(401, width) if width else None
    model = nn.NodeRegressor(rng=0).fit(A, X[:400] if width else None, y)
    found = model.predict(sp.block_diag([A, [[0]]]), X, np.append(y, np.nan))[-1]
    assert abs(found - values.mean()) < values.std()


def test_a_quantity_with_few_labels_does_not_suffer_beside_one_with_many():
    for seed in range(4):
        (A, points), X = plane(seed), noise(400, 3, seed=seed)
        many, few = np.sin(4 * points[:, 0]) + X[:, 0] / 2, points[:, 1]
        y = np.column_stack([first(360, many), first(20, few)])
        alone = nn.NodeRegressor(rng=0).fit(A, X, y[:, 1]).predict()
        both = nn.NodeRegressor(rng=0).fit(A, X, y).predict()
        assert r2(few, both[:, 1]) > r2(few, alone) - 0.07
        assert r2(many[360:], both[360:, 0]) > 0.85


def test_a_few_labels_are_no_worse_than_none():
    A, points = plane(0)
    X, y = points + 0.2 * noise(400, 2), np.column_stack([first(120, each) for each in points.T])
    model = nn.NodeRegressor(rng=0).fit(A, X, y)
    without = model.predict(y=np.nan * y)
    assert_allclose(model.predict(y=y * [np.nan, 1])[:, 0], without[:, 0], atol=1e-6)
    for count in 1, 5, 20:
        found = model.predict(y=dict(enumerate(points[:count].tolist())))
        assert r2(points, found) > r2(points, without) - 0.01


def test_a_few_labels_count_in_full_without_features():
    A, points = plane(0)
    model = nn.NodeRegressor(rng=0).fit(A, None, first(120, points[:, 0]))
    assert r2(points[:, 0], model.predict(y=first(20, points[:, 0]))) > 0.75


def test_labels_that_weigh_next_to_nothing_spoil_neither_the_fit_nor_the_report():
    A, points = plane(0)
    truth, spread = np.sin(4 * points[:, 0]), np.where(np.arange(400) < 10, 1e4, 0.1)
    y = first(100, truth + spread * noise(400))
    model = nn.NodeRegressor(rng=0).fit(A, None, y, sample_weight=spread**-2)
    assert r2(truth, model.predict()) > 0.85
    assert model.report.overall["R²"] > 0.7


@pytest.mark.parametrize("task", ["classes", "flags", "numbers"])
def test_a_label_of_weight_two_is_reported_as_two_labels(task):
    rng = np.random.default_rng(0)
    values = noise(50, 3) if task == "numbers" else np.eye(3)[rng.integers(3, size=50)]
    predicted, counts = rng.random((50, 3)), rng.integers(1, 4, 50)
    rows, ones = np.arange(50).repeat(counts), np.ones((50, 1 if task == "classes" else 3))
    weighted = Labels(task, np.arange(50), values, counts[:, None] * ones)
    repeated = Labels(task, rows, values[rows], ones[rows])
    found, expected = (
        report_on(weighted, predicted, "abc"),
        report_on(repeated, predicted[rows], "abc"),
    )
    assert found.overall == pytest.approx(expected.overall)
    assert found.rows["b"] | {"nodes": 0} == pytest.approx(expected.rows["b"] | {"nodes": 0})


def test_a_score_is_over_the_quantities_that_are_known():
    A, points = plane(0, 60)
    model = nn.NodeRegressor(rng=0).fit(A, None, points)
    expected = r2(points[:, 1], model.predict()[:, 1])
    assert model.score(y=points * [np.nan, 1]) == pytest.approx(expected)


def test_a_loaded_model_scores_by_name(tmp_path):
    pd = pytest.importorskip("pandas")
    A, points = plane(0, 100)
    X = pd.DataFrame(noise(100, 2), index=np.arange(100, 0, -1))
    y = pd.Series(points[:, 0], X.index)
    model = nn.NodeRegressor(rng=0).fit(A, X, y)
    gs.save(tmp_path / "model.npz", model)
    expected = r2(points[:, 0], model.predict())
    assert gs.load(tmp_path / "model.npz").score(y=y.sort_index()) == pytest.approx(expected)


def two_kinds_of_signal():
    X, y = noise(16, 80), np.arange(80) % 3 // 2
    X[:4] += 4 * y
    return nn.SignalClassifier(gs.graphs.grid(4, 4), lr=0.02, rng=0), X, y


@pytest.mark.parametrize("constant", [0.0, 0.1, 293.15])
def test_the_rounding_of_a_constant_channel_is_not_scaled_up(constant):
    model, X, y = two_kinds_of_signal()
    X = np.stack([X, np.full_like(X, constant)], axis=2)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X + np.array([0, 1e-7])), expected, atol=1e-4)


def test_the_labels_of_signals_go_by_name():
    pd = pytest.importorskip("pandas")
    model, X, y = two_kinds_of_signal()
    names = [f"day {k}" for k in range(80)]
    table, shuffled = pd.DataFrame(X, columns=names), pd.Series(y, names).sort_index()
    assert model.fit(table, shuffled).score(X, y) > 0.95
    expected = model.score(X, y)
    assert model.score(table, shuffled) == expected
    assert model.score(table, pd.Series(y)) == expected
    as_in_files = (
        pd.DataFrame(X, columns=[*map(str, range(100, 180))]),
        pd.Series(y, range(100, 180)),
    )
    assert model.score(as_in_files[0], as_in_files[1].iloc[::-1]) == expected
    for unclear in (
        (pd.DataFrame(X, columns=range(79, -1, -1)), pd.Series(y)),
        (table, shuffled.rename({"day 3": "Day 3"})),
        (table, shuffled.rename(str.upper)),
        (pd.DataFrame(X, columns=sorted(map(str, range(80)))), pd.Series(y)),
    ):
        with pytest.raises(ValueError, match="leaves open how they pair"):
            model.score(*unclear)
    by_id = pd.Series(y).rename_axis("id")
    assert model.score(pd.DataFrame(X).add_prefix("").iloc[:, :40:-1], by_id) > 0.9
    floats = pd.Series(y, np.arange(100.0, 180)).iloc[::-1]
    assert model.score(pd.DataFrame(X, columns=range(100, 180)), floats) == expected
    with pytest.raises(ValueError, match="one label for each"):
        model.fit(pd.DataFrame(X[:, 20:]), pd.Series(y))


@pytest.mark.parametrize("names", [["east", "north", "up"], [2020, 2021, 2022]])
def test_columns_of_labels_go_by_name(names):
    pd = pytest.importorskip("pandas")
    A, points = plane(0, 60)
    y = pd.DataFrame(points, columns=names[:2])
    model = nn.NodeRegressor(rng=0).fit(A, None, y)
    expected = model.predict(y=points * [np.nan, 1])
    assert_allclose(model.predict(y=y[names[1:2]]), expected)
    assert_allclose(model.predict(y=y[names[1]]), expected)
    with pytest.raises(ValueError, match="one of the model's names"):
        model.predict(y=y.set_axis(names[1:], axis=1))


def test_the_command_line_keeps_given_values_under_their_names(tmp_path):
    pd = pytest.importorskip("pandas")
    graph, labels, model, out = (str(tmp_path / x) for x in ("g.csv", "y.csv", "m.npz", "o.csv"))
    (tmp_path / "g.csv").write_text("source,target\nann,bob\nbob,cy\n")
    (tmp_path / "y.csv").write_text("node,age,income\nann,20,1000\ncy,60,5000\n")
    command = ["regress", graph, "--labels", labels, "-o", out, "--label-column"]
    main([*command, "age,income", "--save-model", model])
    main([*command, "income,age", "--load-model", model])
    assert pd.read_csv(out).loc[0, ["given age", "given income"]].tolist() == [20, 1000]

    (tmp_path / "y.csv").write_text("node,a,b\nann,1,0\ncy,0,1\n")
    main(["classify", *command[1:], "a,b", "--save-model", model])
    main(["classify", *command[1:], "b", "--load-model", model])
    assert_allclose(pd.read_csv(out).loc[2, ["given a", "given b"]].tolist(), [np.nan, 1])


def test_a_network_of_ones_own_takes_signals_by_its_nodes_names():
    pd, nx = pytest.importorskip("pandas"), pytest.importorskip("networkx")
    G, (_, X, y) = nx.path_graph("ponmlkjihgfedcba"), two_kinds_of_signal()
    layers = nn.ChebConv(gs.laplacian(G), 1, 2, 2, rng=0), nn.Flatten(), nn.Dense(32, 2, rng=0)
    model = nn.SignalClassifier(nn.Sequential(*layers), epochs=2, rng=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(pd.DataFrame(X, list(G)).sort_index(), y).predict_proba(X), expected)


def test_a_dimension_without_coordinates_names_no_signals():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    model, X, y = two_kinds_of_signal()
    signals, labels = xr.DataArray(X, dims=("node", "day")), pd.Series(y)
    assert model.fit(signals[:, 20:], labels.iloc[20:]).score(X, y) > 0.95
    with pytest.raises(ValueError, match="leaves open how they pair"):
        model.score(signals[:, ::-1], labels.iloc[::-1])
    named = signals.assign_coords(day=np.arange(80))
    assert model.score(named, labels.iloc[::-1]) == model.score(X, y)
    beside = signals.assign_coords(id=("day", np.arange(80)))
    assert model.score(beside, labels.rename_axis("id").iloc[::-1]) == model.score(X, y)


def test_channels_go_by_name(tmp_path):
    xr, (model, X, y) = pytest.importorskip("xarray"), two_kinds_of_signal()
    X = xr.DataArray(np.stack([X, -X], axis=2), {"band": [4, 8]}, ("node", "day", "band"))
    gs.save(tmp_path / "model.npz", model.fit(X, y))
    for each in model, gs.load(tmp_path / "model.npz"):
        assert_allclose(each.predict_proba(X.sel(band=[8, 4])), model.predict_proba(X))
