import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphspec as gs

from ..oracles import dense_laplacian

W = np.array([[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])


def check(graph, expected=W, **options):
    assert_array_equal(gs.laplacian(graph, **options).tocsr().toarray(), dense_laplacian(expected))
    assert gs.graphs.coarsen(graph, **options)[0].adjacency.sum() == expected.sum()


def test_networkx_keeps_its_node_order():
    nx = pytest.importorskip("networkx")
    for kind, options in (nx.Graph, {}), (nx.MultiDiGraph, {"symmetrize": "max"}):
        G = kind([("z", "a", {"weight": 2}), ("a", "m", {})])
        G.add_node(0)
        check(G, **options)
    with pytest.raises(ValueError, match="symmetrize="):
        gs.laplacian(G)


def test_pygsp():
    check(pytest.importorskip("pygsp").graphs.Graph(W.astype(float)))


def test_pytorch_geometric():
    torch, Data = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.data").Data
    edges, weights = (
        {"edge_index": torch.tensor(np.array(W.nonzero())), "num_nodes": 4},
        torch.tensor(W[W > 0] * 1.0),
    )
    check(Data(edge_weight=weights, **edges))
    check(Data(edge_attr=weights[:, None], **edges))
    check(Data(edge_attr=torch.ones(4, 3), **edges), W > 0)


def test_a_data_frames_columns_follow_its_index():
    frame = pytest.importorskip("pandas").DataFrame(
        [[0, 1, 0], [1, 0, 2], [0, 2, 0]], [*"abc"], [*"abc"]
    )
    assert (
        gs.laplacian(frame[[*"cab"]]).tocsr() != gs.laplacian(frame.to_numpy()).tocsr()
    ).nnz == 0


def test_what_is_no_matrix_is_named_at_once():
    class Cells:
        """As an AnnData, each of whose items is another."""

        obsp = None

        def __len__(self):
            return 3

        def __getitem__(self, index):
            pytest.fail("it was taken apart")

    L = gs.laplacian(W)
    for build in gs.laplacian, gs.operator, gs.magnetic_laplacian:
        with pytest.raises(TypeError, match=r"not Cells.*obsp"):
            build(Cells())
        for linear_map in L, L.aslinearoperator():
            with pytest.raises(TypeError, match="entries themselves"):
                build(linear_map)
