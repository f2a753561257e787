"""Opening a saved model of any kind and any format version."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import choose_backend
from .._files import PathLike
from . import storage
from .estimator import epoch_scores
from .node_classifier import NodeClassifier
from .node_regressor import NodeRegressor
from .signal_classifier import SignalClassifier

_CLASSES: dict[str, type[NodeClassifier | NodeRegressor | SignalClassifier]] = {
    kind.__name__: kind for kind in (NodeClassifier, NodeRegressor, SignalClassifier)
}


def load(
    path: PathLike, *, device: str | None = None
) -> NodeClassifier | NodeRegressor | SignalClassifier:
    """A model that was written by its `save`. The file holds no pickle, and runs no code.

    Parameters
    ----------
    path : path
        The file to read.
    device : {"cpu", "cuda"}, optional
        Where it predicts, whichever device trained it. The default is where its input lives.

    Returns
    -------
    NodeClassifier, NodeRegressor or SignalClassifier
        The fitted model.

    Examples
    --------
    >>> import tempfile
    >>> import graphspec as gs
    >>> model = gs.nn.NodeRegressor().fit([[0, 1], [1, 0]], None, [2, 3])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.npz")
    ...     gs.nn.load(f"{folder}/model.npz")
    NodeRegressor()
    """
    choose_backend(device)
    return storage.read(path, lambda contents: restore(contents, device))


def restore(
    contents: storage.Contents, device: str | None
) -> NodeClassifier | NodeRegressor | SignalClassifier:
    header, arrays = contents
    if "net" in header:
        _to_constructor_arguments(header["net"])
    elif header["version"] == 1:
        _to_version_2(header, arrays)
    return _CLASSES[header["class"]]._restore(
        header, arrays, storage.part(arrays, "params"), device
    )


def _to_version_2(header: dict[str, Any], arrays: storage.Arrays) -> None:
    """Version 1 had a vote of networks alone, and scaled every column by one rule."""
    classes = len(arrays["classes"])
    scaling, names = header["scaling"], header["feature_names"]
    arrays |= {
        "names": arrays["classes"],
        "predicted": arrays["probabilities"],
        "weight": np.ones(1),
        "offset": np.zeros(classes),
        "units": np.array([np.zeros(classes), np.ones(classes)]),
    }
    if scaling:
        fields = scaling | {
            "shift": arrays["shift"],
            "scale": arrays["scale"],
            "quantiles": [],
            "bag": np.full(header["features"], scaling["power"] > 0),
            "tails": np.arange(0),
        }
        arrays |= storage.nest({"scaling": {k: np.asarray(v) for k, v in fields.items()}})
    spectral = header["members"][0]["design"]["form"] in ("shallow", "deep")
    settings = {"model": "spectral" if spectral else "gcn", "scaling": header["rule"]}
    overall = {} if header["val_accuracy"] is None else {"accuracy": header["val_accuracy"]}
    scores = epoch_scores(header["history"])
    header |= {
        "task": "classes",
        "chosen_epoch": 1 + int(scores.argmin()) if spectral else len(scores),
        "columns": scaling and names and [{"name": name} for name in names],
        "settings": settings | {"symmetrize": header["symmetrize"]},
        "report": {"nodes": 0, "overall": overall, "rows": {}, "caution": ""},
    }


def _to_constructor_arguments(layer: dict[str, Any]) -> None:
    """Older files give a layer's parameters' shapes, in place of its constructor's arguments."""
    for part in layer.get("layers", ()):
        _to_constructor_arguments(part)
    kind = layer["type"]
    shapes = layer.pop("shapes", {})
    if shapes and kind == "SplineConv":
        layer["n_weights"] = shapes["weight"][0]
    elif shapes:
        *_, layer["in_channels"], layer["out_channels"] = shapes["weight"]
        layer["bias"] = "bias" in shapes
        if kind == "GraphConv":
            layer["own_weight"] = "own_weight" in shapes
    if "operator" in layer:
        argument = "P" if kind == "GraphConv" else "L"
        layer[argument] = {"operator": layer.pop("operator")["csr"]}
    if "support" in layer:
        layer["A"] = layer.pop("support")
