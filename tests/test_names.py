"""No node's result depends on the order of a graph's nodes, or of a signal's rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs

from .oracles import dense_filter, dense_laplacian

nx = pytest.importorskip("networkx")
pd = pytest.importorskip("pandas")

R, N = gs.responses, 14
NAMINGS = {
    "text": [f"n{k}" for k in range(N)],
    "numbers": [*range(N)],
    "sparse numbers": [100 + 7 * k for k in range(N)],
    "tuples": [divmod(k, 4) for k in range(N)],
}
WEIGHTS = np.triu(np.random.default_rng(0).uniform(0.1, 1, (N, N)), 1)
WEIGHTS = np.triu(WEIGHTS * ((WEIGHTS > 0.7) | np.eye(N, k=1, dtype=bool)))
WEIGHTS = WEIGHTS + WEIGHTS.T
VALUES = np.random.default_rng(1).uniform(0.5, 2, (N, 2))
BANK = [R.heat(1), lambda lam: 1 - np.exp(-lam)]


def graph(names, order):
    G = nx.Graph()
    G.add_nodes_from(names[k] for k in order)
    G.add_weighted_edges_from((names[i], names[j], WEIGHTS[i, j]) for i, j in np.argwhere(WEIGHTS))
    return G


def index_of(names):
    return pd.Index(names, tupleize_cols=False)


def laplacian(G):
    return gs.laplacian(G, "random_walk")


def prepared(G, response=BANK[0], **options):
    return gs.prepare_filter(response, laplacian(G), **options)


def projected(G, x):
    basis = gs.eigenbasis(laplacian(G), 4)
    return pd.DataFrame(basis.inverse_transform(basis.transform(x())), index_of([*G]))


# Each call of x() gives the rows in another order.
CALLS = {
    "L @ x": lambda G, x: laplacian(G) @ x(),
    "L.T @ x": lambda G, x: laplacian(G).T @ x(),
    "matvec": lambda G, x: laplacian(G).matvec(x()["a"]),
    "rmatvec": lambda G, x: prepared(G).rmatvec(x()),
    "apply_filter": lambda G, x: gs.apply_filter(R.heat(1), laplacian(G), x()),
    "chebyshev": lambda G, x: prepared(G, method="chebyshev") @ x()["a"],
    "rational": lambda G, x: prepared(G, method="rational") @ x(),
    "exact": lambda G, x: prepared(G, method="exact") @ x(),
    "on a basis": lambda G, x: gs.EigenFilter(R.heat(1), gs.eigenbasis(laplacian(G), 6)[:4]) @ x(),
    "twice": lambda G, x: prepared(G) @ (prepared(G) @ x()),
    "a band": lambda G, x: gs.apply_filter(BANK, laplacian(G), x())[1],
    "synthesis": lambda G, x: prepared(G, BANK).T @ [x(), x() ** 2],
    "a bank and back": lambda G, x: prepared(G, BANK).solve(prepared(G, BANK) @ x()),
    "H.solve": lambda G, x: prepared(G).solve(x()),
    "solve": lambda G, x: gs.solve(laplacian(G), x(), shift=0.3),
    "interpolate": lambda G, x: gs.interpolate(laplacian(G), x(), x() > 1.2),
    "one mask": lambda G, x: gs.interpolate(laplacian(G), x(), x()["b"] > 1.2, tau=1),
    "mass": lambda G, x: gs.laplacian(G, mass=x()["a"]) @ x(),
    "magnetic": lambda G, x: gs.magnetic_laplacian(G) @ x(),
    "propagator": lambda G, x: gs.propagator(G) @ x(),
    "restart": lambda G, x: gs.pagerank(G, restart=x()),
    "transform": projected,
    "fit_spline": lambda G, x: gs.apply_filter(
        gs.fit_spline(laplacian(G), x(), prepared(G) @ x(), 5, domain=(0, 2), scale=None),
        laplacian(G),
        x(),
    ),
    "a layer": lambda G, x: pd.DataFrame(
        gs.nn.GraphConv(gs.propagator(G), 2, 3, rng=0).forward(x())[0], index_of([*G])
    ),
}


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("call", CALLS)
def test_shuffling_changes_no_nodes_result(call, naming):
    names, rng = NAMINGS[naming], np.random.default_rng(2)
    frame = pd.DataFrame(VALUES, index_of(names), ["a", "b"])
    expected = CALLS[call](graph(names, range(N)), lambda: frame)
    for order in range(N), rng.permutation(N):
        found = CALLS[call](graph(names, order), lambda: frame.iloc[rng.permutation(N)])
        rows = [found.index.tolist().index(name) for name in names]
        assert_allclose(found.iloc[rows], expected, atol=2e-5)


def test_a_result_has_the_signals_kind_and_index():
    names = NAMINGS["text"]
    L = gs.laplacian(graph(names, range(N)[::-1]))
    assert L.nodes.tolist() == names[::-1]
    frame = pd.DataFrame(VALUES, names, ["a", "b"]).sample(frac=1, random_state=0)
    H = gs.prepare_filter(R.heat(1), L)
    y = H @ frame["a"]
    assert (y.name, y.index.tolist()) == ("a", frame.index.tolist())
    frame["smooth"] = y
    expected = dense_filter(R.heat(1), dense_laplacian(WEIGHTS), VALUES[:, 0])
    assert_allclose(frame["smooth"][names], expected, atol=1e-5)
    assert_allclose(H @ VALUES[::-1, 0], expected[::-1], atol=1e-5)  # in the graph's own order


def test_xarray_gets_a_dimension_for_the_bands():
    xr = pytest.importorskip("xarray")
    names = NAMINGS["text"]
    x = xr.DataArray(VALUES, {"node": names, "day": [3, 4]}, attrs={"unit": "K"})
    W = gs.prepare_filter(BANK, gs.laplacian(graph(names, np.roll(range(N), 3))))
    bands = W @ x
    assert (bands.dims, bands.attrs) == (("band", "node", "day"), {"unit": "K"})
    for band, g in zip(bands, BANK):
        assert_allclose(band, dense_filter(g, dense_laplacian(WEIGHTS), VALUES), atol=1e-5)
    xr.testing.assert_allclose(W.solve(bands[:, ::-1]), x[::-1], atol=1e-5)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("ab", "no row for the node 'c'"),
        ("abcd", "'d', which are not nodes"),
        ("abd", "'d', and no node has such a name"),
        ("aab", "two rows for the node 'a'"),
    ],
)
def test_names_that_do_not_match_are_shown(index, message):
    with pytest.raises(ValueError, match=message):
        gs.laplacian(nx.path_graph("abc")) @ pd.Series(1.0, [*index])


def test_an_adjacency_in_a_frame_names_its_nodes():
    names = NAMINGS["text"]
    L = gs.laplacian(pd.DataFrame(WEIGHTS, names, names))
    y = L @ pd.Series(VALUES[:, 0], names)[::-1]
    assert_allclose(y[names], dense_laplacian(WEIGHTS) @ VALUES[:, 0])


def test_pairs_by_name_or_by_position():
    L = gs.laplacian(nx.Graph([(2, 0), (0, 1), (1, 3)]))
    with pytest.raises(ValueError, match="names or their positions"):
        gs.effective_resistance(L, [(2, 3)])
    assert_allclose(gs.effective_resistance(L, np.array([(2, 3)], object)), [3])
    assert_allclose(gs.effective_resistance(L, L.nodes[[(2, 3),]]), [1])  # fmt: skip
    for names in NAMINGS["text"], NAMINGS["tuples"], NAMINGS["sparse numbers"]:
        L = gs.laplacian(graph(names, range(N)[::-1]))
        found = gs.effective_resistance(L, [(names[0], names[5])])
        assert_allclose(found, gs.effective_resistance(gs.laplacian(WEIGHTS), [(0, 5)]))


def test_a_plot_colours_the_named_nodes():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    names = NAMINGS["text"]
    coords = pd.DataFrame(np.c_[VALUES[:, 0], VALUES[:, 1]], names)
    ax = figure.add_subplot()
    gs.plot.signal(graph(names, np.roll(range(N), 5)), coords[0][::-1], coords, ax=ax)
    (dots,) = (each for each in ax.collections if each.get_array() is not None)
    assert_array_equal(dots.get_array(), dots.get_offsets()[:, 0])


def test_a_pygsp_graph_keeps_its_kind():
    pygsp = pytest.importorskip("pygsp")
    G = pygsp.graphs.Graph(WEIGHTS, lap_type="normalized")
    assert_allclose(gs.laplacian(G).tocsr().toarray(), G.L.toarray(), atol=1e-15)
    assert gs.laplacian(G, "combinatorial").kind == "combinatorial"


def test_a_network_matches_names_before_its_first_layer():
    names = NAMINGS["text"]
    L, frame = gs.laplacian(graph(names, range(N))), pd.DataFrame(VALUES, names)
    layers = gs.nn.Dense(2, 2, rng=0), gs.nn.ChebConv(L, 2, 2, 2, rng=0)
    for net in gs.nn.Sequential(*layers), gs.nn.Residual(*layers):
        assert_array_equal(net(frame[::-1]), net(VALUES))
        assert_array_equal(net.forward(frame[::-1])[0], net.forward(VALUES)[0])


def test_estimators_and_masks_take_xarray_and_dictionaries():
    pytest.importorskip("xarray")
    G, y = nx.path_graph("abcdef"), pd.Series([1, -1, -1, -1, -1, 0], [*"fedcba"])
    found = gs.nn.NodeClassifier(rng=0).fit(G, None, y.to_xarray()).predict()
    assert found.tolist() == [0, 0, 0, 1, 1, 1]
    for mask in (y == 1).to_xarray(), (y == 1).to_dict():
        assert gs.laplacian(G).restricted(mask).nodes.tolist() == ["f"]


def test_numbered_names_never_turn_into_positions_unnoticed():
    L = gs.laplacian(nx.path_graph([1, 2, 3, 5, 6, 7, 8]))
    assert L.restricted([5, 6, 8]).nodes.tolist() == [5, 6, 8]
    for nodes, message in ([4, 5, 6], "names or their positions"), ([4, 8], "4, which are not"):
        with pytest.raises(ValueError, match=message):
            L.restricted(nodes)
    with pytest.raises(ValueError, match="default index"):
        gs.laplacian(nx.Graph([(2.0, 0.0), (0.0, 1.0)])) @ pd.Series([1.0, 0, 0])


def test_a_table_is_written_by_name(tmp_path):
    gs.io.write_table(tmp_path / "x.csv", ["a", "b"], {"x": pd.Series({"b": 2, "a": 1})})
    assert (tmp_path / "x.csv").read_text() == "node,x\na,1\nb,2\n"


def test_a_second_tables_columns_are_matched_too():
    L, x = gs.laplacian(gs.graphs.path(3)), pd.DataFrame({"a": [0, -9, 2.0], "b": [5, 6, -9.0]})
    expected = [[0, 5], [1, 6], [2, 6]]
    assert_allclose(gs.interpolate(L, x, (x != -9)[["b", "a"]]), expected, atol=1e-6)
    W = gs.prepare_filter(BANK, L)
    assert_allclose(W.T @ [x, x[["b", "a"]]], x, atol=1e-4)
    array = pytest.importorskip("xarray").DataArray(x)
    assert_allclose(gs.interpolate(L, array, (array != -9)[:, ::-1].T), expected, atol=1e-6)
    with pytest.raises(ValueError, match="known is true there"):
        gs.interpolate(L, x[x > 0], x < 0)


def test_an_index_with_a_name_is_no_default():
    L = gs.laplacian(nx.Graph([(2, 0), (0, 1)]))
    x = pd.DataFrame({"id": [0, 1, 2], "x": [1.0, 0, 0]}).set_index("id").x
    assert (L @ x).tolist() == [2, -1, -1]
    with pytest.raises(ValueError, match="default index"):
        L @ pytest.importorskip("xarray").DataArray(x.to_numpy())


def test_a_restriction_in_another_order_knows_its_numbers():
    part = gs.laplacian(gs.graphs.path(5)).restricted([3, 1, 2])
    assert (part @ pd.Series([1.0, 4, 9], [1, 2, 3])).tolist() == [-2, -2, 14]


def test_a_network_without_features_knows_only_its_own_nodes(tmp_path):
    gs.nn.NodeClassifier("gcn", epochs=2).fit(nx.path_graph("abc"), None, {"a": 0, "c": 1}).save(
        tmp_path / "m"
    )
    for nodes in "cba", "bcd":
        with pytest.raises(ValueError, match="by their order"):
            gs.load(tmp_path / "m").predict(nx.path_graph(nodes))


def test_a_data_array_as_the_graph_keeps_its_names():
    xr, names = pytest.importorskip("xarray"), ["V1", "V2", "MT", "FEF"]
    dense = gs.graphs.path(4).toarray()
    A = xr.DataArray(dense, {"from": names, "to": names})
    x = xr.DataArray([1.0, 0, 0, 0], {"from": names}).sortby("from")
    for graph in A, A.sortby("from"), A.sortby("to"):
        found = (gs.laplacian(graph) @ x).sel({"from": names})
        assert found.values.tolist() == [1, -1, 0, 0]
        ranks = gs.pagerank(graph, restart=x).sel({"from": names})
        assert_allclose(ranks, gs.pagerank(dense, restart=[1, 0, 0, 0]), atol=1e-6)


def test_columns_are_matched_between_pandas_and_xarray():
    xr, L = pytest.importorskip("xarray"), gs.laplacian(gs.graphs.path(3))
    x = pd.DataFrame({"t": [0.0, 9, 2], "u": [1.0, 1, 9]})
    known, expected = (x != 9)[["u", "t"]], [[0, 1], [1, 1], [2, 1]]
    for signal in x, xr.DataArray(x, dims=("node", "column")):
        for mask in known, xr.DataArray(known, dims=("id", "column")):
            assert_allclose(gs.interpolate(L, signal, mask), expected, atol=1e-6)


def test_the_reference_and_the_encodings_match_by_name():
    G = nx.Graph([("cy", "ann"), ("ann", "bob"), ("di", "ed")])
    L, x = gs.laplacian(G), pd.Series(np.arange(5.0), sorted(G, reverse=True))
    for g in np.cos, [np.cos, np.sin]:
        assert_allclose(gs.testing.reference(g, L, x), gs.apply_filter(g, L, x), atol=1e-5)
    pytest.importorskip("torch")
    encodings = pytest.importorskip("graphspec.torch").laplacian_encodings
    batch = pd.Series([1, 1, 0, 0, 0], x.index)
    assert_allclose(encodings(G, 1, batch=batch), encodings(G, 1, batch=[0, 0, 0, 1, 1]))


def test_a_network_never_pairs_named_rows_by_position():
    with pytest.raises(TypeError, match=r"labels.loc\[L.nodes\]"):
        gs.nn.softmax_cross_entropy(np.eye(2), pd.Series([0, 1], ["b", "a"]))
    layers = (gs.nn.ChebConv(gs.laplacian(nx.path_graph(names)), 1, 1, 1) for names in ("ab", "ba"))
    with pytest.raises(ValueError, match="different orders"):
        gs.nn.Sequential(*layers)


def test_an_adjacency_with_numbers_on_one_axis_alone():
    xr, dense, ids = pytest.importorskip("xarray"), gs.graphs.path(4).toarray(), [2, 0, 3, 1]
    expected, frame = gs.laplacian(dense).tocsr().toarray(), pd.DataFrame(dense, ids)
    for A in frame, frame.T:
        with pytest.raises(ValueError, match="both the same index"):
            gs.laplacian(A)
    for A in frame.set_axis(ids, axis=1), xr.DataArray(dense, {"a": ids}, ("a", "b")):
        L = gs.laplacian(A)
        assert L.nodes.tolist() == ids
        assert_allclose(L.tocsr().toarray(), expected)
