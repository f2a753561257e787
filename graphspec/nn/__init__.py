"""Networks on graphs, with hand-written gradients."""

import importlib
from typing import TYPE_CHECKING

from .basic import Dense, Dropout, ReLU
from .graph_conv import GraphConv
from .layer import Layer, Residual, Sequential
from .losses import softmax, softmax_cross_entropy
from .optimizers import SGD, Adam
from .polynomial import ChebConv, SplineConv
from .spatial import Flatten, LocallyConnected, Pool
from .spectral_conv import SpectralConv
from .training import above_recent_mean, no_progress, train

if TYPE_CHECKING:
    from .._learning import (
        NodeClassifier,
        NodeRegressor,
        Report,
        SignalClassifier,
        load,
        row_normalize,
    )

__all__ = [
    "SGD",
    "Adam",
    "ChebConv",
    "Dense",
    "Dropout",
    "Flatten",
    "GraphConv",
    "Layer",
    "LocallyConnected",
    "NodeClassifier",
    "NodeRegressor",
    "Pool",
    "ReLU",
    "Report",
    "Residual",
    "Sequential",
    "SignalClassifier",
    "SpectralConv",
    "SplineConv",
    "above_recent_mean",
    "load",
    "no_progress",
    "row_normalize",
    "softmax",
    "softmax_cross_entropy",
    "train",
]

# The estimators are built on this package, so importing them with it would form a cycle.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(".._learning", __name__), name)
        globals()[name] = value
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
