"""The networks behind `NodeClassifier` and `NodeRegressor`, and how each is trained."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import Array, Backend, Csr, from_gpu
from .._operators import Operator, laplacian, propagator
from .._operators import build as operators
from .._operators.laplacians import laplacian_of
from .._types import Rng
from ..nn.basic import BatchNorm, Dense, Dropout, ReLU
from ..nn.graph_conv import GraphConv
from ..nn.layer import Layer, Params, Residual, Sequential
from ..nn.polynomial import ChebConv, SplineConv
from ..responses import pagerank

PROPAGATIONS = (
    "renormalization",
    "first_order",
    "single_parameter",
    "first_order_term",
    "chebyshev",
    "none",
)
MOST_WIDE_NODES = 500_000  # a deep network keeps many activations, so beyond this it is narrower


@dataclass(frozen=True)
class Design:
    """A network and its training. Saved models hold these fields, so each keeps its meaning."""

    form: str  # one of PROPAGATIONS, or "shallow", "deep" or "tall"
    hidden: int
    degree: int
    dropout: float
    input_dropout: float
    weight_decay: float
    lr: float
    epochs: int
    patience: int
    n_weights: int = 0  # of each spline response
    blocks: int = 0  # the hidden layers that filter
    start: str = ""  # the response before training, as a key of _STARTS
    consistency: float = 0.0  # the weight of that term in the loss
    usual_loops: bool = False  # whether the added self-loops weigh as a median edge does, or 1

    @property
    def is_spectral(self) -> bool:
        return self.form not in PROPAGATIONS

    def adapted(self, nodes: int, redundant: bool, options: dict[str, Any]) -> "Design":
        """For the data, and with the user's options. Inputs are dropped only if `redundant`."""
        changes: dict[str, Any] = {}
        if self.is_spectral and not redundant:
            changes["input_dropout"] = 0.0
        if self.blocks and nodes > MOST_WIDE_NODES:
            changes["hidden"] = self.hidden // 2
        if "dropout" in options:
            changes["input_dropout"] = options["dropout"]
        return replace(self, **changes | options)


# Kipf and Welling's network, with the paper's settings.
KIPF = Design(
    "renormalization",
    hidden=16,
    degree=2,
    dropout=0.5,
    input_dropout=0.5,
    weight_decay=5e-4,
    lr=0.01,
    epochs=200,
    patience=10,
)
# Shallow designs predict from each node's features, and then filter the predictions.
AGREE = Design(
    "shallow",
    hidden=64,
    degree=12,
    dropout=0.5,
    input_dropout=0.6,
    weight_decay=1e-3,
    lr=0.02,
    epochs=300,
    patience=20,
    n_weights=16,
    start="agree",
    consistency=1.0,
    usual_loops=True,
)
STUDENT = replace(AGREE, hidden=32, weight_decay=4e-3)
# Deep designs filter in every hidden layer. The tall one needs batch normalisation to train.
DEEP = Design(
    "deep",
    hidden=32,
    degree=3,
    dropout=0.2,
    input_dropout=0.0,
    weight_decay=1e-5,
    lr=0.01,
    epochs=300,
    patience=40,
    n_weights=4,
    blocks=3,
    usual_loops=True,
)
TALL = replace(
    DEEP, form="tall", degree=1, blocks=12, lr=0.02, weight_decay=2e-4, epochs=700, patience=120
)
RESPONSE_LR = 0.2  # of the learning rate: a few labels would soon overfit a long-range response


def operator_for(design: Design, A: Any, symmetrize: str | None, device: str | None) -> Operator:
    """The normalized Laplacian with added self-loops, or a matrix of Kipf and Welling's table 3."""
    if design.is_spectral:

        def with_loops(backend: Backend, loops: Array, edges: Csr) -> Operator:
            weights = from_gpu(edges.data)
            added = float(np.median(weights)) if design.usual_loops and len(weights) else 1.0
            return laplacian_of("normalized", backend, loops + added, edges)

        return operators.build(with_loops, A, symmetrize, device)
    if design.form in ("chebyshev", "none"):
        return laplacian(A, "normalized", symmetrize=symmetrize, device=device)
    kind = "first_order_term" if design.form == "first_order" else design.form
    return propagator(A, kind, symmetrize=symmetrize, device=device)


def build(
    design: Design, graph: Operator, features: int, outputs: int, rng: Rng, training: bool
) -> Sequential:
    """The network in float32. Its first element gives the embedding, and its second the logits."""
    rng = np.random.default_rng(rng)
    hidden = design.hidden
    drop_inputs, drop = Dropout(design.input_dropout), Dropout(design.dropout)

    def spline() -> Layer:
        return SplineConv(graph, design.n_weights, design.degree, start=_STARTS[design.start])

    def convolution(inputs: int, outputs: int) -> Layer:
        if design.form == "none":
            return Dense(inputs, outputs, bias=False, rng=rng)
        if design.form == "chebyshev":
            return ChebConv(graph, inputs, outputs, design.degree, rng=rng)
        return GraphConv(graph, inputs, outputs, own_weight=design.form == "first_order", rng=rng)

    def block() -> Layer:
        own_and_filtered = Residual(spline(), Dense(hidden, hidden, rng=rng))
        if design.form == "tall":
            mix = Dense(hidden, hidden, bias=False, rng=rng)
            return Sequential(own_and_filtered, mix, BatchNorm(hidden, training), ReLU(), drop)
        return Residual(own_and_filtered, ReLU(), drop, Dense(hidden, hidden, rng=rng))

    if design.is_spectral:
        body = [Dense(features, hidden, rng=rng), *(block() for _ in range(design.blocks))]
        head: list[Layer] = [Dense(hidden, outputs, rng=rng)]
        if not design.blocks:
            head.append(spline())
    else:
        body = [convolution(features, hidden)]
        head = [convolution(hidden, outputs)]
    if design.form != "tall":  # whose blocks already end with both
        body.append(ReLU())
        head.insert(0, drop)
    net = Sequential(Sequential(drop_inputs, *body), Sequential(*head))
    return net.to(graph.device, np.float32)


def rates_and_decays(design: Design, params: Params) -> tuple[dict[str, float], dict[str, float]]:
    """Kipf and Welling decay the first layer only; we decay every weight matrix."""
    rates, decays = {}, {}
    for name, value in params.items():
        rates[name] = design.lr
        is_response = value.ndim == 1 and "weight" in name
        if is_response and design.form == "shallow":
            rates[name] *= RESPONSE_LR
        if value.ndim > 1 and (design.is_spectral or name.startswith("0.")):
            decays[name] = design.weight_decay
    return rates, decays


_STARTS: dict[str, Any] = {
    "agree": pagerank(0.15),
    "differ": lambda lam: lam,  # a node minus its neighbours, in older files
    "": lambda lam: 1 - lam,  # the neighbours alone
}
