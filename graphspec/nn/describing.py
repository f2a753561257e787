"""Networks as plain data and back, for model files. Saved names keep their meaning for good."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import HOST, Array, Backend, Csr
from .._backend.host import as_scipy
from .._operators import Operator, operator
from .._spectrum.basis import Context, Eigenbasis
from .basic import Dense, Dropout, ReLU
from .graph_conv import GraphConv
from .layer import Layer, Residual, Sequential
from .polynomial import ChebConv, SplineConv
from .spatial import Flatten, LocallyConnected, Pool
from .spectral_conv import SpectralConv

_KNOWN = (
    Sequential, Residual, Dense, Dropout, ReLU, Flatten, Pool,
    GraphConv, ChebConv, SplineConv, SpectralConv, LocallyConnected,
)  # fmt: skip


def describe(layer: Layer, arrays: dict[str, Array]) -> dict[str, Any]:
    """All but the parameters' values, for JSON. Arrays are added to `arrays`, and named."""
    if type(layer) not in _KNOWN:
        raise TypeError(
            f"a network with a {type(layer).__name__} layer cannot be saved; save its params"
        )
    if isinstance(layer, Sequential):
        return {"type": type(layer).__name__, "layers": [describe(x, arrays) for x in layer.layers]}

    def name(array: Array) -> str:
        arrays[key := f"array{len(arrays)}"] = layer._backend.to_host(array)
        return key

    def encode(value: Any) -> Any:
        if isinstance(value, Eigenbasis):
            parts = value.values, value.vectors, value.residuals
            return {"basis": [*map(name, parts)], "ends": value._ends}
        if hasattr(value, "tocsr"):
            return {"csr": [*map(name, HOST.read(value.tocsr()))]}
        return {"array": name(value)} if isinstance(value, np.ndarray) else value

    shapes = {key: value.shape for key, value in layer.params.items()}
    arguments = {key: encode(value) for key, value in layer._arguments.items()}
    return {"type": type(layer).__name__, "shapes": shapes, **arguments}


def rebuild(entry: dict[str, Any], arrays: dict[str, Array], backend: Backend) -> Layer:
    """The network that `describe` saw, on any device, with fresh parameters."""
    kind: Any = {known.__name__: known for known in _KNOWN}[entry["type"]]
    shapes = entry.get("shapes", {})
    weight, bias = shapes.get("weight", ()), "bias" in shapes

    def matrix(key: str) -> sp.csr_array:
        return as_scipy(Csr(*(arrays[name] for name in entry[key]["csr"])))

    def graph() -> Operator:
        return operator(matrix("operator"), device=backend.name)

    layer: Layer
    match entry["type"]:
        case "Sequential" | "Residual":
            layer = kind(*(rebuild(part, arrays, backend) for part in entry["layers"]))
        case "Dense":
            layer = Dense(*weight, bias=bias)
        case "Dropout":
            layer = Dropout(entry["rate"])
        case "Pool":
            layer = Pool(arrays[entry["parent"]["array"]], entry["mode"])
        case "GraphConv":
            layer = GraphConv(graph(), *weight, own_weight="own_weight" in shapes, bias=bias)
        case "ChebConv":
            layer = ChebConv(graph(), weight[1], weight[2], weight[0] - 1, bias=bias)._on(
                entry["interval"]
            )
        case "SplineConv":
            layer = SplineConv(graph(), weight[0], entry["degree"], domain=entry["domain"])._on(
                entry["interval"]
            )
        case "SpectralConv":
            values, vectors, residuals = (arrays[name] for name in entry["basis"]["basis"])
            vectors, ends = backend.xp.asarray(vectors), entry["basis"]["ends"]
            basis = Eigenbasis(backend, values, vectors, residuals, residuals, ends, Context())
            layer = SpectralConv(basis, weight[1], weight[2], entry["n_weights"], bias=bias)
        case "LocallyConnected":
            layer = LocallyConnected(matrix("support"), weight[1], weight[2], bias=bias)
        case _:
            layer = kind()
    return layer.to(backend.name)
