"""The default model beside simple baselines: a few labels, a rare class, and a real table."""

import argparse
import itertools
from functools import cache, partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.linalg import cg, svds
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, r2_score, roc_auc_score
from sklearn.preprocessing import normalize

import graphspec as gs
from graphspec import nn

from . import data
from .accuracy import CITATIONS, load, workers
from .harness import print_table, save


@cache
def smoothed(name):
    """The baselines' filter, and the features of smoothed logistic regression."""
    A, X, *_ = load(name)
    L = gs.laplacian(A + sp.eye_array(A.shape[0]), "normalized")
    H = gs.ChebyshevFilter(gs.responses.pagerank(0.1), L)
    vectors, values, _ = svds(normalize(sp.csr_matrix(X, dtype=float)), 64, random_state=0)
    Z = normalize(H @ (vectors * values))
    return H, normalize(Z - Z.mean(axis=0))


def with_neighbour_means(A, X):
    return np.hstack([X, A @ X / np.maximum(A.sum(axis=1), 1)[:, None]])


def few_labels(name, count, seed):
    (A, X, y, _), (H, Z), rng = load(name), smoothed(name), np.random.default_rng(seed)
    classes = np.arange(y.max() + 1)
    train = np.concatenate([rng.choice(np.flatnonzero(y == c), count, False) for c in classes])
    given = np.full(len(y), -1)
    given[train] = y[train]
    clf, test = nn.NodeClassifier(rng=seed, progress=False), (given < 0) & (y >= 0)
    probabilities = clf.fit(A, X, given).predict_proba()
    predicted = {
        "default": probabilities.argmax(axis=1),
        "smoothed regression": LogisticRegression(C=10).fit(Z[train], y[train]).predict(Z),
        "default, no features": clf.fit(A, None, given).predict(),
        "label propagation": (H @ (given[:, None] == classes)).argmax(axis=1),
    }
    figures = {model: 100 * (found == y)[test].mean() for model, found in predicted.items()}
    return figures | {"default's confidence": 100 * probabilities[test].max(axis=1).mean()}


def rare_class(weight, model, positive):
    """20 labels of one class and 980 of the others. Every other node is scored."""
    (A, X, y, _), rng = load("cora"), np.random.default_rng(positive)
    y, F = (y == positive).astype(int), with_neighbour_means(A, X.toarray())
    train = np.append(
        *(rng.choice(np.flatnonzero(y == c), k, False) for c, k in enumerate([980, 20]))
    )
    if model == "default":
        clf = nn.NodeClassifier(class_weight=weight, rng=positive, progress=False)
        p = clf.fit(A, X, y, train=train).predict_proba()[:, 1]
    else:
        make = LogisticRegression if "logistic" in model else HistGradientBoostingClassifier
        p = make(class_weight=weight, random_state=0).fit(F[train], y[train]).predict_proba(F)[:, 1]
    y, p = np.delete(y, train), np.delete(p, train)
    return {"average precision": average_precision_score(y, p), "F1": f1_score(y, p > 0.5)}


def twitch(target, seed):
    """Half the accounts are labelled, and the rest are scored."""
    nodes = pd.read_csv(
        data.path_of("formats/twitch_nodes.csv.gz"), index_col="new_id"
    ).sort_index()
    edges = pd.read_csv(data.path_of("formats/twitch_edges.csv.gz")).to_numpy()
    A, rng = data.undirected(*edges.T, len(nodes)), np.random.default_rng(seed)
    X = nodes.assign(views=np.log(nodes.views))
    if "noise" in target:
        X = X.join(pd.get_dummies(rng.integers(40, size=len(X))))
    y = X.pop(target.split()[0]).to_numpy(float)
    train, test = np.array_split(rng.permutation(len(y)), 2)
    F = with_neighbour_means(A, X.to_numpy(float))
    if target.startswith("views"):
        ours = nn.NodeRegressor(rng=seed, progress=False).fit(A, X, y, train=train).predict()
        theirs = HistGradientBoostingRegressor(random_state=0).fit(F[train], y[train]).predict(F)
        score = r2_score
    else:
        clf = nn.NodeClassifier(rng=seed, progress=False).fit(A, X, y, train=train)
        peer = HistGradientBoostingClassifier(random_state=0).fit(F[train], y[train])
        ours, theirs, score = clf.predict_proba()[:, 1], peer.predict_proba(F)[:, 1], roc_auc_score
    return {
        "default": score(y[test], ours[test]),
        "gradient boosting": score(y[test], theirs[test]),
    }


@cache
def digits_graph():
    with np.load(data.path_of("mnist.npz")) as file:
        X, y = file["x_test"].reshape(-1, 784) / 255, file["y_test"].astype(int)
    return gs.graphs.knn(X, 10), X, y


def digits(count, seed):
    """MNIST's test images. Poisson learning is by its paper's formula, with SciPy's solver."""
    (A, X, y), rng = digits_graph(), np.random.default_rng(seed)
    train = np.concatenate([rng.choice(np.flatnonzero(y == c), count, False) for c in range(10)])
    sources, degrees = np.zeros((len(y), 10)), A.sum(axis=1)
    sources[train] = np.eye(10)[y[train]] - 0.1
    L, jacobi = sp.diags_array(degrees) - A, sp.diags_array(1 / degrees)
    u = np.transpose([cg(L, b, rtol=1e-8, M=jacobi)[0] for b in sources.T])
    clf = nn.NodeClassifier(rng=seed, progress=False)
    predicted = {
        "default": clf.fit(A, X, y, train=train).predict(),
        "default, no features": clf.fit(A, None, y, train=train).predict(),
        "Poisson learning": (u - degrees @ u / degrees.sum()).argmax(axis=1),
    }
    return {model: 100 * np.delete(found == y, train).mean() for model, found in predicted.items()}


SUITES = {
    "few": (few_labels, 10, {"graph": CITATIONS, "labels": (1, 2, 3, 5, 20)}),
    "digits": (digits, 20, {"labels": (1, 5)}),
    "rare": (
        rare_class, 7,
        {"class_weight": (None, "balanced"), "model": ("default", "logistic", "gradient boosting")},
    ),
    "twitch": (twitch, 5, {"target": ("partner (AUC)", "partner with noise (AUC)", "views (R²)")}),
}  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=[*SUITES])
    results = {}
    with workers() as pool:
        for name in parser.parse_args().suites:
            (run, repeats, axes), rows = SUITES[name], results.setdefault(name, [])
            try:
                for cell in itertools.product(*axes.values()):
                    runs = pd.DataFrame(pool.map(partial(run, *cell), range(repeats)))
                    rows.append(dict(zip(axes, map(str, cell))) | runs.mean().to_dict())
                print_table(rows)
            except data.MissingData as error:
                print(f"{name} is left out: {error}")
    save("labels", results)


if __name__ == "__main__":
    main()
