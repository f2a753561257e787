"""The estimators: our own, and those that replace scikit-learn's."""

from functools import partial

import numpy as np
from scipy.linalg import subspace_angles
from sklearn import cluster, manifold, semi_supervised
from sklearn.metrics import adjusted_rand_score

import graphspec.sklearn
from graphspec import nn

from .. import by_hand
from ..contests import Contest, share_that_differs
from .jobs import WITH_A_GAP, job
from .scene import CLASSES

NO_SUCH_MODEL = "no few lines fit the same model; the layers and nn.train have peers"


@job("nn.NodeClassifier", most_nodes=30_000, no_peer=NO_SUCH_MODEL)
def classifier(scene):
    return Contest(lambda: nn.NodeClassifier(rng=0).fit(scene.A, scene.X, scene.labels), {})


def brief_gcn(scene):
    return nn.NodeClassifier("gcn", epochs=20, rng=0).fit(scene.A, scene.X, scene.labels)


@job("nn.NodeClassifier", title="nn.NodeClassifier, 20 epochs of gcn", no_peer=NO_SUCH_MODEL)
def gcn(scene):
    return Contest(partial(brief_gcn, scene), {})


@job("nn.NodeRegressor", most_nodes=30_000, no_peer=NO_SUCH_MODEL)
def regressor(scene):
    y = np.where(scene.known, scene.classes + scene.x / 10, np.nan)
    return Contest(lambda: nn.NodeRegressor(rng=0).fit(scene.A, scene.X, y), {})


@job(
    "nn.SignalClassifier",
    title="nn.SignalClassifier, 2 epochs of 16 signals",
    most_nodes=30_000,
    no_peer=NO_SUCH_MODEL,
)
def signal_classifier(scene):
    model = nn.SignalClassifier(scene.A, epochs=2, rng=0)
    return Contest(lambda: model.fit(scene.X, np.arange(scene.X.shape[1]) % 2), {})


@job("nn.load")
def load(scene):
    path = scene.path("model.npz")
    brief_gcn(scene).save(path)

    def peer():
        with np.load(path) as file:
            return dict(file)["predicted"]

    return Contest(lambda: nn.load(path).predict_proba(), {"np.load": peer}, 0)


def with_each_solver(scene, fit):
    """ARPACK factors the Laplacian, which takes hours for a large graph of these families."""
    solvers = ["lobpcg", "arpack"] if scene.n <= by_hand.MOST_FACTORED else ["lobpcg"]
    return {f"scikit-learn, {solver}": partial(fit, solver) for solver in solvers}


@job("sklearn.SpectralEmbedding", families=WITH_A_GAP)
def embedding(scene):
    def fit(module, solver=None):
        options = {"affinity": "precomputed", "eigen_solver": solver, "eigen_tol": 1e-4}
        model = module.SpectralEmbedding(CLASSES - 1, random_state=0, **options)
        return model.fit_transform(scene.A)

    peers = with_each_solver(scene, partial(fit, manifold))
    return Contest(partial(fit, graphspec.sklearn), peers, 0.01, lambda *V: subspace_angles(*V)[0])


@job("sklearn.SpectralClustering", families=WITH_A_GAP)
def clustering(scene):
    def fit(module, solver=None):
        options = {"affinity": "precomputed", "eigen_solver": solver, "eigen_tol": 1e-4}
        return module.SpectralClustering(CLASSES, random_state=0, **options).fit_predict(scene.A)

    return Contest(
        partial(fit, graphspec.sklearn),
        with_each_solver(scene, partial(fit, cluster)),
        0.01,
        lambda ours, theirs: 1 - adjusted_rand_score(ours, theirs),
    )


@job("sklearn.LabelSpreading")
def spreading(scene):
    def fit(module):
        model = module.LabelSpreading(lambda *_: scene.A.copy(), alpha=0.8, max_iter=1000)
        return model.fit(scene.X, scene.labels).transduction_

    peers = {"scikit-learn": partial(fit, semi_supervised)}
    return Contest(partial(fit, graphspec.sklearn), peers, 0.01, share_that_differs)
