"""Networks as plain data and back, for model files. Saved names keep their meaning for good."""

from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, Csr, as_scipy, from_gpu
from .._operators import Operator, operator
from .._spectrum.basis import Context, Eigenbasis
from ..nn.basic import Dense, Dropout, ReLU
from ..nn.graph_conv import GraphConv
from ..nn.layer import Layer, Residual, Sequential
from ..nn.polynomial import ChebConv, SplineConv
from ..nn.spatial import Flatten, LocallyConnected, Pool
from ..nn.spectral_conv import SpectralConv

_KNOWN = (
    Sequential,
    Residual,
    Dense,
    Dropout,
    ReLU,
    Flatten,
    Pool,
    GraphConv,
    ChebConv,
    SplineConv,
    SpectralConv,
    LocallyConnected,
)


def describe(layer: Layer, arrays: dict[str, Array]) -> dict[str, Any]:
    """All but the parameters' values, for JSON. Arrays are added to `arrays`, and named."""
    if type(layer) not in _KNOWN:
        raise TypeError(
            f"a network with a {type(layer).__name__} layer cannot be saved; save its params"
        )
    if isinstance(layer, Sequential):
        return {"type": type(layer).__name__, "layers": [describe(x, arrays) for x in layer.layers]}

    def store(array: Array) -> str:
        key = f"array{len(arrays)}"
        arrays[key] = from_gpu(array)
        return key

    def encode(value: Any) -> Any:
        if isinstance(value, Eigenbasis):
            parts = value.values, value.vectors, value.residuals
            mass = {} if value._weights() is None else {"mass": store(value._weights())}
            return {"basis": [store(part) for part in parts], "ends": value._ends, **mass}
        if hasattr(value, "tocsr"):
            form = "operator" if isinstance(value, Operator) else "csr"
            return {form: [store(part) for part in HOST.read(value.tocsr())]}
        if isinstance(value, np.ndarray):
            return {"array": store(value)}
        return value.item() if isinstance(value, np.generic) else value

    configuration = {key: encode(value) for key, value in layer.configuration().items()}
    return {"type": type(layer).__name__, **configuration}


def rebuild(entry: dict[str, Any], arrays: dict[str, Array], backend: Backend) -> Layer:
    """The network that `describe` saw, on any device, with fresh parameters."""
    kind: Any = {known.__name__: known for known in _KNOWN}[entry["type"]]

    def decode(value: Any) -> Any:
        match value:
            case {"basis": names, "ends": ends}:
                values, vectors, errors = (arrays[name] for name in names)
                vectors = backend.xp.asarray(vectors)
                mass = backend.xp.asarray(arrays[value["mass"]]) if "mass" in value else None
                context = Context(weights=mass)
                return Eigenbasis(backend, values, vectors, errors, errors, ends, context)
            case {"operator": names}:
                return operator(decode({"csr": names}), device=backend.name)
            case {"csr": names}:
                return as_scipy(Csr(*(arrays[name] for name in names)))
        return arrays[value["array"]] if isinstance(value, dict) else value

    if "layers" in entry:
        layer: Layer = kind(*(rebuild(part, arrays, backend) for part in entry["layers"]))
    else:
        layer = kind.configured(**{k: decode(v) for k, v in entry.items() if k != "type"})
    return layer.to(backend.name)
