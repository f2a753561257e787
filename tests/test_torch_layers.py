"""The layers give what PyTorch Geometric's give."""

import copy
import gc
import itertools
import pickle

import pytest

torch = pytest.importorskip("torch")
ours = pytest.importorskip("graphspec.torch")
theirs = pytest.importorskip("torch_geometric.nn")
close = torch.testing.assert_close


def every(name, **choices):
    return [(name, dict(zip(choices, each))) for each in itertools.product(*choices.values())]


BOTH = True, False
LAYERS = [
    *every("GCNConv", in_channels=[4], out_channels=[3], improved=BOTH, add_self_loops=BOTH),
    *every("GCNConv", in_channels=[-1], out_channels=[6], normalize=BOTH, bias=BOTH),
    *every(
        "ChebConv",
        in_channels=[4],
        out_channels=[2, 5],
        K=[1, 2, 5],
        normalization=["sym", "rw", None],
    ),
    *every("ChebConv", in_channels=[-1], out_channels=[3], K=[3], bias=BOTH),
    *every("APPNP", K=[0, 4], alpha=[0.2], add_self_loops=BOTH, normalize=BOTH),
]


def pair(name, options):
    layer = getattr(ours, name)(**options).double()
    known = {key: 4 if value == -1 else value for key, value in options.items()}
    peer = getattr(theirs, name)(**known).double()
    for parameter in peer.parameters():
        torch.nn.init.normal_(parameter)
    layer.load_state_dict(peer.state_dict())
    peer.load_state_dict(layer.state_dict())
    return layer, peer


def results(layer, *inputs, **options):
    y = layer(*inputs, **options)
    leaves = [x for x in inputs if x is not None and x.requires_grad]
    leaves += [value for _, value in sorted(layer.named_parameters())]
    return y, torch.autograd.grad(y.sin().sum(), leaves, materialize_grads=True)


@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
def test_outputs_and_gradients(name, options):
    """With directed edges, repeats, several loops at one node, isolated nodes and no edges."""
    torch.manual_seed(0)
    layer, peer = pair(name, options)
    for n, edges, leading in (6, 30, ()), (200, 150, ()), (9, 20, (2, 3)), (3, 0, ()):
        if not edges and options.get("normalization", "sym") is None:
            continue  # its λ_max is 0
        x = torch.randn(*leading, n, 4, dtype=torch.float64, requires_grad=True)
        edge_index, weights = torch.randint(n, (2, edges)), 0.1 + torch.rand(edges).double()
        for edge_weight in None, weights, weights.clone().requires_grad_():
            close(*(results(each, x, edge_index, edge_weight) for each in (layer, peer)))


@pytest.mark.parametrize("normalization", ["sym", "rw", None])
def test_each_graph_of_a_batch_has_its_own_lambda_max(normalization):
    torch.manual_seed(1)
    options = {"in_channels": 4, "out_channels": 2, "K": 3, "normalization": normalization}
    layer, peer = pair("ChebConv", options)
    edge_index = torch.cat([torch.randint(5, (2, 12)), 5 + torch.randint(4, (2, 9))], 1)
    inputs = torch.randn(9, 4).double(), edge_index, torch.rand(21).double(), torch.arange(9) // 5
    for top in torch.tensor([3.0, 7.0]).double().requires_grad_(), torch.tensor(5.0).double():
        close(*(results(each, *inputs, top) for each in (layer, peer)))
    close(*(each(*inputs, lambda_max=4.0) for each in (layer, peer)))


def test_dropped_edges_have_the_peers_mean_and_spread():
    torch.manual_seed(2)
    edge_index = torch.tensor([[0, 1, 1, 2, 0], [1, 0, 2, 1, 1]])
    copies = torch.cat([edge_index + 3 * k for k in range(20_000)], 1)
    x = torch.tensor([[1.0], [2.0], [4.0]]).repeat(20_000, 1)
    for edge_weight in None, torch.ones(copies.shape[1]):
        layers = (module.APPNP(3, 0.1, dropout=0.3) for module in (ours, theirs))
        found = [torch.std_mean(each(x, copies, edge_weight).view(-1, 3), 0) for each in layers]
        close(*found, rtol=0.05, atol=0)
    close(*(module.APPNP(3, 0.1, 0.3).eval()(x, copies) for module in (ours, theirs)))


def test_second_derivatives():
    torch.manual_seed(3)
    layer, edge_index = ours.ChebConv(3, 2, 3).double(), torch.randint(40, (2, 5))
    x, weights = torch.randn(40, 3).double(), 1 + torch.rand(5).double()
    inputs = x.requires_grad_(), weights.requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x, w: layer(x, edge_index, w, None, 3.0), inputs)


def test_a_changed_graph_is_noticed():
    layer, _ = pair("GCNConv", {"in_channels": 4, "out_channels": 3, "cached": True})
    peer = theirs.GCNConv(4, 3).double()
    peer.load_state_dict(layer.state_dict())
    x, edge_index, weights = (
        torch.randn(7, 4).double(),
        torch.randint(5, (2, 20)),
        torch.rand(20).double(),
    )
    with torch.inference_mode():  # what is kept from here must still serve for training
        layer(x[:6], edge_index, weights)
    close(*(results(each, x[:6], edge_index, weights) for each in (layer, peer)))
    for change in (
        lambda: None,
        lambda: weights.numpy()[:5].fill(9),
        lambda: edge_index.numpy()[0].fill(1),
    ):
        change()
        close(*(results(each, x, edge_index, weights) for each in (layer, peer)))
    for again in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        close(again(x, edge_index), layer(x, edge_index))
    known = len(ours._graphs._KNOWN)
    edge_index = None
    gc.collect()
    assert len(ours._graphs._KNOWN) < known


def test_large_graphs_sparse_features_autocast_and_compiling():
    torch.manual_seed(4)
    x, edge_index = torch.randn(5000, 4).relu(), torch.randint(5000, (2, 150_000))
    weights = torch.rand(150_000, requires_grad=True)
    for name, options in LAYERS[0], LAYERS[11], LAYERS[-4]:
        layer, peer = (each.float() for each in pair(name, options))
        found = [results(each, x, edge_index, weights) for each in (layer, peer)]
        close(*found, rtol=1e-3, atol=1e-3)
        expected = found[1][0]
        close(torch.compile(layer, backend="aot_eager")(x, edge_index, weights), found[0][0])
        with torch.autocast("cpu", torch.bfloat16):
            close(layer(x, edge_index, weights), expected, rtol=0.05, atol=0.1)
        if name != "APPNP":
            close(layer(x.to_sparse(), edge_index, weights), expected, rtol=1e-3, atol=1e-4)
        half = layer.bfloat16()(x.bfloat16(), edge_index, weights)
        close(half, expected.bfloat16(), rtol=0.05, atol=0.1)


def test_what_is_not_supported_raises():
    for options in {"aggr": "mean"}, {"flow": "target_to_source"}, {"node_dim": 0}, {"x": 1}:
        with pytest.raises(TypeError, match="does not support"):
            ours.GCNConv(2, 2, **options)
    layer, x = ours.GCNConv(2, 2, aggr="add"), torch.ones(3, 2)
    with pytest.raises(TypeError, match="adj_t"):
        layer(x, torch.eye(3).to_sparse())
    for bad in 3, -1:
        with pytest.raises(IndexError, match="x has 3 rows"):
            layer(x, torch.tensor([[0], [bad]]))
    with pytest.raises(ValueError, match="each of the 1 edges"):
        layer(x, torch.tensor([[0], [1]]), torch.ones(1, 2))
