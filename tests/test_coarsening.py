import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from benchmarks import data
from graphspec.graphs import coarsen, coarsening, neighbourhoods

from .oracles import graphs, path, star


@given(A=graphs(), shares=st.lists(st.floats(0.01, 1), min_size=1, max_size=3))
def test_levels_partition_and_conserve_weight(A, shares):
    sizes = sorted((max(1, int(share * A.shape[0])) for share in shares), reverse=True)
    finer = A.toarray()
    for level, again, size in zip(coarsen(A, sizes), coarsen(A, sizes), sizes, strict=True):
        members = np.eye(size)[level.parent]
        assert members.sum(axis=0).min() >= 1
        assert_allclose(level.adjacency.toarray(), members.T @ finer @ members)
        assert level.adjacency.sum() == pytest.approx(A.sum())
        assert_array_equal(level.parent, again.parent)
        finer = level.adjacency.toarray()


@pytest.mark.parametrize(
    "A", [star(1000), sp.csr_array((1000, 1000)), sp.block_diag([star(10)] * 100)]
)
def test_each_level_halves_into_small_clusters(A):
    levels = coarsen(A, 4)
    assert [level.adjacency.shape[0] for level in levels] == [500, 250, 125, 63]
    assert max(np.bincount(level.parent).max() for level in levels) <= 3


def test_heavy_edges_merge_first():
    A = path(8, np.array([9, 1, 9, 1, 50, 1, 9]))
    assert coarsen(A)[0].parent.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert coarsen(path(4, np.array([1, 1, 50])), [3])[0].parent.tolist() == [0, 1, 2, 2]


def test_clusters_of_a_mesh_are_connected():
    A = data.nearest_neighbours(2000)
    parent, edges = coarsen(A, [250])[0].parent, A.tocoo()
    inside = parent[edges.row] == parent[edges.col]
    within = sp.coo_array((edges.data[inside], (edges.row[inside], edges.col[inside])), A.shape)
    assert connected_components(within)[0] <= 255


def test_neighbourhoods():
    A = sp.block_diag([path(3, np.array([1, 4])), [[0]]])
    assert_array_equal(neighbourhoods(A).toarray(), (A + sp.eye_array(4)).toarray() > 0)
    assert neighbourhoods(A, 1).toarray()[:2].tolist() == [[1, 0, 0, 0], [0, 1, 1, 0]]
    by_share = coarsen(A, [4])[0].neighbourhoods(0.5)
    assert by_share.toarray()[:2].tolist() == [[1, 1, 0, 0], [0, 1, 1, 0]]


@pytest.mark.parametrize("levels", [0, [], [9], [2, 3], [0]])
def test_bad_levels(levels):
    with pytest.raises(ValueError, match="must"):
        coarsen(path(8), levels)


def test_python_and_the_kernel_pair_alike(monkeypatch):
    A = sp.block_diag([data.rough_grid(20), star(30), sp.csr_array((9, 9))])
    plain = coarsen(A, 5)
    monkeypatch.setattr(coarsening, "PYTHON_STEPS", np.inf)
    for compiled, level in zip(coarsen(A, 5), plain):
        assert_array_equal(compiled.parent, level.parent)


def test_ties_on_a_grid_are_broken_as_in_released_versions():
    levels = coarsen(data.grid(28), 4)
    assert [level.adjacency.nnz for level in levels] == [2008, 1056, 604, 293]
