import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

import graphspec as gs

from .oracles import noise, path

pytest.importorskip("sklearn")
from sklearn import cluster, datasets, manifold, semi_supervised
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from graphspec import sklearn as ours
from graphspec.sklearn._dense import lowest_span

X, Y = datasets.make_moons(700, noise=0.1, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_checks(name):
    check_estimator(getattr(ours, name)())


@pytest.mark.parametrize("gamma", [0.02, 0.5])
def test_a_new_point_beside_a_fitted_one_lands_beside_it(gamma):
    points = noise(300, 2)
    model = ours.SpectralEmbedding(2, affinity="rbf", gamma=gamma).fit(points)
    assert_allclose(model.transform(points + 1e-9), model.embedding_, atol=1e-8)
    for kernel in model.affinity_matrix_, model.affinity_matrix_ - np.eye(300):
        given = ours.SpectralEmbedding(2, affinity="precomputed").fit(kernel)
        assert_allclose(given.transform(kernel), given.embedding_, atol=1e-8)


@pytest.mark.parametrize("gap", [14, 20, 30])
@pytest.mark.parametrize("count", [300, 900])
def test_clusters_that_are_very_far_apart(gap, count):
    points, truth = datasets.make_blobs(count, centers=[[0, 0], [gap, 0], [0, gap]], random_state=0)
    labels = ours.SpectralClustering(3, random_state=0).fit_predict(points)
    assert adjusted_rand_score(labels, truth) == 1


@pytest.mark.filterwarnings("ignore:max_iter")
@pytest.mark.parametrize(("name", "gamma"), [("wine", 20), ("breast_cancer", 3)])
def test_spreading_agrees_where_little_arrives(name, gamma):
    points, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
    points, y = scale(points), np.where(np.arange(len(truth)) % 7 == 0, truth, -1)
    found, expected = (
        m.LabelSpreading(gamma=gamma, max_iter=200, tol=0).fit(points, y).label_distributions_
        for m in (ours, semi_supervised)
    )
    reached = expected.sum(axis=1) > 0
    assert reached.mean() > 0.95
    assert_allclose(found[reached], expected[reached], atol=1e-5)


def test_spreading_on_a_directed_precomputed_graph():
    A, y = kneighbors_graph(X, 9), np.where(np.arange(700) < 60, Y, -1)
    expected = semi_supervised.LabelSpreading(lambda *_: A).fit(X, y).label_distributions_
    assert_allclose(ours.LabelSpreading("precomputed").fit(A, y).label_distributions_, expected)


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
    with pytest.warns(UserWarning, match="connected to no label"):
        model = ours.LabelSpreading("precomputed").fit(A, y)
    assert_array_equal(model.transduction_[:250], np.arange(250) >= 100)
    assert_allclose(model.label_distributions_[250:], 0.5)
    assert_array_equal(model.predict(A[[5, 230]]), [0, 1])
    for count in 2, 3:
        with pytest.warns(UserWarning, match="not connected"):
            labels = ours.SpectralClustering(count, affinity="precomputed").fit_predict(A)
        assert [len({*part}) for part in np.split(labels, [200, 250])] == [1, 1, 1]
        assert len({*labels}) == count


def test_labels_reach_beyond_the_range_of_float64():
    y = np.r_[0, np.full(1998, -1), 1]
    found = ours.LabelSpreading("precomputed").fit(path(2000), y).transduction_
    assert_array_equal(found, np.arange(2000) >= 1000)


def test_in_a_pipeline():
    model = make_pipeline(ours.SpectralEmbedding(4, n_neighbors=15), LogisticRegression(C=1e6))
    assert model.fit(X[:500], Y[:500]).score(X[500:], Y[500:]) > 0.95


def test_k_means_on_a_sample_finds_tiny_clusters():
    A = sp.block_diag([gs.graphs.grid(150, 150), path(2), path(3), path(40)], "csr")
    with pytest.warns(UserWarning, match="not connected"):
        labels = ours.SpectralClustering(4, affinity="precomputed", random_state=0).fit_predict(A)
    assert sorted(np.bincount(labels)) == [2, 3, 40, 22_500]


@pytest.mark.parametrize(
    ("n", "alpha", "classes"), [(1100, 0.1, 2), (1100, 0.1, 7), (300, 0.99, 3)]
)
def test_spreading_on_a_full_kernel_reaches_the_limit(n, alpha, classes):
    points = noise(n, 2)
    y = np.where(np.arange(n) < 70, np.arange(n) % classes, -1)
    A = np.exp(-5 * cdist(points, points, "sqeuclidean")) - np.eye(n)
    roots = np.sqrt(A.sum(axis=1))
    limit = np.linalg.solve(np.eye(n) - alpha * A / np.outer(roots, roots), np.eye(8)[y, :classes])
    found = ours.LabelSpreading(gamma=5, alpha=alpha).fit(points, y).label_distributions_
    assert_allclose(found, limit / limit.sum(axis=1, keepdims=True), atol=1e-9)


def test_a_full_kernel_spreads_beyond_the_range_of_float64():
    points, y = np.r_[np.arange(1200.0), 1e4][:, None], np.r_[0, np.full(1198, -1), 1, -1]
    with pytest.warns(UserWarning, match="1 samples are connected to no label"):
        model = ours.LabelSpreading(gamma=500).fit(points, y)
    assert_array_equal(model.transduction_[:-1], np.arange(1200) >= 600)
    assert_allclose(model.label_distributions_[-1], 0.5)


@pytest.mark.parametrize(("dimensions", "gap"), [(2, 0), (2, 5), (2, 14), (6, 0), (6, 6)])
def test_the_span_for_a_full_kernel(dimensions, gap):
    points = noise(400, dimensions)
    points[:, 0] += gap * (np.arange(400) % 4)
    A = np.exp(-cdist(points, points, "sqeuclidean")) * (1 - np.eye(400))
    D = np.diag(A.sum(axis=1))
    values, vectors = lowest_span(A, 4, 1e-8)
    expected, span = eigh(D - A, D, subset_by_index=(0, 3))
    assert_allclose(values, expected, atol=1e-12)
    assert_allclose(vectors @ vectors.T @ D @ span, span, atol=1e-6)


def test_a_full_kernel_that_is_disconnected_or_invalid_is_still_named():
    points = noise(200, 2) + 100 * (np.arange(200) % 2)[:, None]
    with pytest.warns(UserWarning, match="not connected"):
        labels = ours.SpectralClustering(2).fit_predict(points)
    assert adjusted_rand_score(labels, np.arange(200) % 2) == 1
    A = np.ones((200, 200))
    A[0, 1] = A[1, 0] = -1
    with pytest.raises(ValueError, match="negative weight"):
        ours.SpectralClustering(2, affinity="precomputed").fit(A)


def test_labels_go_beyond_the_reach_of_an_iteration_on_a_directed_graph():
    points, truth = datasets.make_moons(2000, noise=0.05, random_state=0)
    y = np.where(np.arange(2000) < 6, truth, -1)
    theirs = semi_supervised.LabelSpreading("knn").fit(points, y).label_distributions_
    is_reached = theirs.any(axis=1)
    assert is_reached.mean() < 0.5
    model = ours.LabelSpreading("knn").fit(points, y)
    assert_allclose(model.label_distributions_[is_reached], theirs[is_reached], atol=1e-12)
    assert_array_equal(model.transduction_, truth)
    assert_array_equal(model.predict(points + 0.01), truth)


def test_clustering_refuses_affinities_near_the_limits_of_float64():
    with pytest.raises(ValueError, match="limits of float64"):
        ours.SpectralClustering(2, affinity="precomputed").fit(np.full((100, 100), 1e-310))


@pytest.mark.parametrize("kernel", ["rbf", "knn"])
@pytest.mark.parametrize("form", [list, np.array, lambda y: np.array(y, object)])
def test_label_spreading_with_text_labels(kernel, form):
    model = ours.LabelSpreading(kernel, n_neighbors=2)
    model.fit([[0], [0.1], [0.9], [1]], form(["cat", -1, -1, "dog"]))
    assert model.classes_.tolist() == ["cat", "dog"]
    assert model.transduction_.tolist() == ["cat", "cat", "dog", "dog"]
    assert model.predict([[-50], [0.95], [50]]).tolist() == ["cat", "dog", "dog"]


def test_an_embedding_keeps_single_precision():
    X = np.random.default_rng(0).random((50, 3))
    for dtype in np.float32, np.float64:
        model = ours.SpectralEmbedding(n_neighbors=9).fit(X.astype(dtype))
        assert model.embedding_.dtype == model.transform(X[:3].astype(dtype)).dtype == dtype


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf", rbf_kernel])
@pytest.mark.parametrize("kinds", [(np.array, sp.csr_array), (sp.csr_array, np.array)])
def test_sparse_and_dense_points_may_be_mixed(affinity, kinds):
    fitted, other = kinds
    model = ours.SpectralEmbedding(affinity=affinity).fit(fitted(X[:200]))
    assert_allclose(model.transform(other(X[200:220])), model.transform(fitted(X[200:220])))
