import doctest

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from .oracles import noise, path

ours = pytest.importorskip("graphspec.sklearn")
from sklearn import cluster, datasets, manifold, semi_supervised  # noqa: E402
from sklearn.linear_model import LogisticRegression  # noqa: E402
from sklearn.metrics import adjusted_rand_score  # noqa: E402
from sklearn.neighbors import kneighbors_graph  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.utils.estimator_checks import check_estimator  # noqa: E402

X, Y = datasets.make_moons(700, noise=0.1, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    check_estimator(getattr(ours, name)())


def test_the_examples():
    assert doctest.testmod(ours).failed == 0


@pytest.mark.parametrize(
    "affinity", ["nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors"]
)
def test_embeddings_agree(affinity):
    graph = kneighbors_graph(X, 30, mode="distance", include_self="nearest" in affinity)
    given = {"precomputed": graph + graph.T, "precomputed_nearest_neighbors": graph}.get(
        affinity, X
    )
    options = {"affinity": affinity, "n_neighbors": 20, "gamma": 5, "random_state": 0}
    found, expected = (
        m.SpectralEmbedding(3, **options).fit_transform(given) for m in (ours, manifold)
    )
    assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-6)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
def test_clusters_agree_and_take_new_points(assign_labels):
    options = {"gamma": 40, "assign_labels": assign_labels, "random_state": 0}
    found, expected = (m.SpectralClustering(2, **options).fit(X) for m in (ours, cluster))
    assert adjusted_rand_score(found.labels_, expected.labels_) > 0.99
    assert (found.predict(X + noise(700, 2) / 100) == found.labels_).mean() > 0.99


@pytest.mark.parametrize("kernel", ["rbf", "knn"])
def test_spreading_agrees(kernel):
    y, options = np.where(np.arange(700) < 60, Y, -1), {"alpha": 0.8, "max_iter": 999, "tol": 1e-12}
    found, expected = (
        m.LabelSpreading(kernel, **options).fit(X, y) for m in (ours, semi_supervised)
    )
    assert_allclose(found.label_distributions_, expected.label_distributions_, atol=1e-6)
    assert_allclose(
        found.predict_proba(X[:9] + 0.1), expected.predict_proba(X[:9] + 0.1), atol=1e-6
    )


def test_labels_reach_far_and_components_stay_whole():
    A, y = sp.block_diag([path(200), path(50), path(3)], "csr"), np.full(253, -1)
    y[[0, 199, 200]] = 0, 1, 1
    with pytest.warns(UserWarning, match="no known value"):
        model = ours.LabelSpreading("precomputed").fit(A, y)
    assert_array_equal(model.transduction_[:250], np.arange(250) >= 100)
    assert_allclose(model.label_distributions_[250:], 0.5)
    assert_array_equal(model.predict(A[[5, 230]]), [0, 1])
    for count in 2, 3:
        with pytest.warns(UserWarning, match="not connected"):
            labels = ours.SpectralClustering(count, affinity="precomputed").fit_predict(A)
        assert [len({*part}) for part in np.split(labels, [200, 250])] == [1, 1, 1]
        assert len({*labels}) == count


def test_in_a_pipeline():
    model = make_pipeline(ours.SpectralEmbedding(4, n_neighbors=15), LogisticRegression(C=1e6))
    assert model.fit(X[:500], Y[:500]).score(X[500:], Y[500:]) > 0.95
