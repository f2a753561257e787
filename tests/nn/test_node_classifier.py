import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec._learning import models
from graphspec._learning.features import Scaling

from ..devices import use
from ..oracles import noise

SAVED = Path(__file__).with_name("saved")


def planted(n=300, agree=0.9, seed=0, labelled=0.3):
    """Two classes. Features alone give about 70%; the graph holds the rest."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 2
    first = np.repeat(np.arange(n), 5)
    second = 2 * rng.integers(n // 2, size=5 * n) + (truth[first] ^ (rng.random(5 * n) > agree))
    X = noise(n, 4, seed=seed) + 0.55 * truth[:, None]
    return (
        data.undirected(first, second, n),
        X,
        np.where(rng.random(n) < labelled, truth, -1),
        truth,
    )


def quick(model="gcn", **options):
    return nn.NodeClassifier(model, **{"rng": 0, "epochs": 5} | options)


@pytest.mark.parametrize("agree", [0.9, 0.1])
def test_spectral_finds_whether_neighbours_agree(agree):
    A, X, y, truth = planted(agree=agree)
    clf = nn.NodeClassifier(rng=0).fit(A, X, y)
    assert (clf.predict() == truth).mean() > 0.88
    assert np.isfinite(clf.response(np.linspace(0, 2))).all()
    A, X, _, truth = planted(200, agree, seed=1)
    assert (clf.predict(A, X, y=[None] * 200) == truth).mean() > 0.85


@pytest.mark.parametrize("propagation", models.PROPAGATIONS)
def test_every_row_of_the_table_learns(propagation):
    A, X, y, truth = planted()
    clf = quick(propagation=propagation, epochs=100, patience=50).fit(A, X, y)
    assert (clf.predict() == truth).mean() > (0.6 if propagation == "none" else 0.8)


def test_gcn_on_cora():
    cora = gs.datasets.planetoid("cora", data.path_of("planetoid"))
    clf = nn.NodeClassifier("gcn", rng=0).fit(*cora[:3], train=cora.train, val=cora.val)
    assert (clf.predict() == cora.y)[cora.test].mean() > 0.795
    assert set(clf.history) == {"loss", "val_loss", "val_accuracy"}
    assert clf.val_accuracy == clf.history["val_accuracy"][-1]


@pytest.mark.parametrize("model", ["gcn", "spectral"])
@pytest.mark.parametrize("words", [False, True])
def test_same_seed_same_result_and_other_labels_never_count(device, model, words):
    A, X, _, y = planted(40)
    X = sp.csr_array(noise(40, 50) > 1) if words else X
    scrambled, parts = y.copy(), {"train": np.arange(10), "val": np.arange(10, 20)}
    scrambled[20:] = np.arange(20) - 5
    first, second, other = (
        quick(model, device=device, epochs=2, rng=seed).fit(A, X, labels, **parts)
        for labels, seed in [(y, 0), (scrambled, 0), (y, 1)]
    )
    assert_array_equal(first.predict_proba(), second.predict_proba())
    assert (first.predict_proba() != other.predict_proba()).any()
    assert_allclose(first.predict_proba().sum(axis=1), 1, rtol=1e-6)
    assert_allclose(first.predict_proba(A, X), first.predict_proba(), atol=1e-6)
    assert_allclose(first.embed(A, X), first.embed(), atol=1e-5)


def test_labels_as_people_give_them():
    A, X, y, _ = planted(60)
    expected = quick().fit(A, X, y).predict()
    names = np.array(["ant", "bee"])
    for unknown in None, np.nan, "", -1:
        clf = quick().fit(A, X, [unknown if label < 0 else str(names[label]) for label in y])
        assert_array_equal(clf.predict(), names[expected])
    for same in np.where(y < 0, np.nan, y), np.ma.masked_less(y, 0), y.tolist():
        assert_array_equal(quick().fit(A, X, same).predict(), expected)
    assert_array_equal(
        quick().fit(A, X, np.where(y < 0, y, 10**12 * y + 7)).predict(), 10**12 * expected + 7
    )


@pytest.mark.parametrize("model", ["gcn", "spectral"])
def test_features_as_people_give_them(model):
    A, X, y, _ = planted(60)
    counts = (noise(60, 50) > 1) * np.arange(1, 61)[:, None] % 3

    def fitted(features):
        return quick(model).fit(A, features, y).predict_proba()

    assert_allclose(fitted(X * [1e-30, 1, 1e200, 3] + [0, 1e6, 0, 0]), fitted(X), atol=1e-4)
    assert_allclose(fitted(sp.coo_matrix(X)), fitted(X), atol=1e-5)
    assert_allclose(
        fitted(sp.csr_array(counts.astype(np.uint8))), fitted(counts.tolist()), atol=1e-5
    )


def test_a_data_frames_columns_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    A, X, y, _ = planted(60)
    frame, y = pd.DataFrame(X, columns=[*"abcd"]).assign(e=X[:, 0] > 0), pd.Series(y, dtype="Int64")
    clf = quick().fit(A, frame, y.where(y >= 0).array)
    assert_allclose(clf.predict_proba(A, frame[[*"edcba"]]), clf.predict_proba(), atol=1e-6)


def test_one_column_in_other_units_does_not_swamp_sparse_rows():
    X = sp.csr_array((noise(60, 50) > 1) * np.r_[1e9, np.ones(49)])
    assert_allclose(Scaling.fit(X, "auto", 1).apply(X).toarray(), nn.row_normalize(X > 0).toarray())


def test_no_features_and_too_few_labels_to_set_any_aside():
    A, _, y, truth = planted(agree=0.97)
    clf = nn.NodeClassifier(rng=0).fit(A, None, y)
    assert (clf.predict() == truth).mean() > 0.9
    with pytest.raises(ValueError, match="its own 300 nodes"):
        clf.embed(A[:9, :9])
    with pytest.raises(ValueError, match="Pass the known labels"):
        clf.predict(A[:9, :9])
    for model in "gcn", "spectral":
        assert quick(model).fit(A, None, truth, train=[0, 1]).val_accuracy is None


def test_clear_errors():
    A, X, y, truth = planted(20, labelled=0.8)
    holed = X.copy()
    holed[3, 2] = np.nan
    for arguments, options, message in [
        ((sp.triu(A), X, y), {}, "symmetrize="),
        ((A, X[1:], y), {}, r"shape \(20, features\)"),
        ((A, X, y[1:]), {}, "each of the 20"),
        ((A, X, np.full(20, -1)), {}, "no labels"),
        ((A, X, y.clip(None, 0)), {}, "single class"),
        ((A, X, truth - 2 * (np.arange(20) == 0)), {}, "only -1"),
        ((A, X, truth + 0.5), {}, "whole numbers"),
        ((A, holed, y), {}, "feature 2 of node 3"),
        ((A, sp.csr_array(holed), y), {}, "feature 2 of node 3"),
        ((A, X, truth), {"train": [0, 1, 2], "val": [2, 3]}, "overlap"),
        ((A, X, truth), {"train": [0, 20]}, "node 20"),
        ((A, X, truth), {"train": truth}, "make it boolean"),
        ((A, X, y), {"train": np.arange(20)}, "has no label"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick().fit(*arguments, **options)
    with pytest.raises(gs.ConvergenceError, match="learning rate"):
        quick(lr=1e30).fit(A, X, y)
    with pytest.raises(ValueError, match="not fitted"):
        quick().predict()
    with pytest.raises(ValueError, match="fitted on 4 features"):
        quick(symmetrize="max").fit(sp.triu(A), X, y).predict(A, X[:, :2])


@pytest.mark.parametrize("model", ["gcn", "spectral"])
@pytest.mark.parametrize("devices", [("cpu", "cpu"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_saved_model_predicts_the_same_on_either_device(tmp_path, model, devices):
    devices = [use("cuda") if name == "cuda" else name for name in devices]
    A, X, _, truth = planted(30)
    clf = quick(model, device=devices[0], epochs=2).fit(A, X, np.array(["=a", "ü"])[truth])
    clf.save(tmp_path / "model")
    loaded = nn.load(tmp_path / "model", device=devices[1])
    assert_array_equal(loaded.predict(), clf.predict())
    assert_allclose(loaded.predict_proba(A, X), clf.predict_proba(), atol=1e-5)
    assert (loaded.history, loaded.val_accuracy) == (clf.history, clf.val_accuracy)


def test_damaged_and_newer_files(tmp_path, monkeypatch):
    file, clf = tmp_path / "model.npz", quick().fit(*planted(30)[:3])
    clf.save(file)
    whole, arrays = file.read_bytes(), dict(np.load(file))
    flipped = whole.replace(arrays["predicted"].tobytes("A")[:8], b"\0" * 8)
    for content in b"", b"text", whole[:-40], flipped:
        file.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            nn.load(file)
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 4})
    for change, message in [
        ({"header": newer}, "upgrade"),
        ({"params/0/0.1.weight": [1]}, "damaged"),
    ]:
        np.savez(file, **arrays | change)
        with pytest.raises(ValueError, match=message):
            nn.load(file)

    file.write_bytes(whole)
    monkeypatch.setattr(np, "savez", lambda file, **_: (file.write(b"half"), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        clf.save(file)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (whole, [file])


@pytest.mark.parametrize("name", ["gcn", "shallow", "deep"])
def test_models_of_format_1_still_open(name):
    """Each file holds what the release that wrote it predicted for this graph."""
    A = data.grid(4)
    X = np.cos(np.arange(48.0)).reshape(16, 3)
    clf = nn.load(SAVED / f"v1-{name}.npz")
    assert_allclose(clf.predict_proba(A, X), clf.predict_proba(), atol=1e-5)
    assert clf.classes.tolist() == ["north", "south"]
