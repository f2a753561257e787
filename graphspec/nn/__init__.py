"""Networks on graphs, with hand-written gradients."""

from .basic import Dense, Dropout, ReLU
from .features import row_normalize
from .graph_conv import GraphConv
from .layer import Layer, Residual, Sequential
from .loading import load
from .losses import softmax, softmax_cross_entropy
from .node_classifier import NodeClassifier
from .node_regressor import NodeRegressor
from .optimizers import SGD, Adam
from .polynomial import ChebConv, SplineConv
from .report import Report
from .signal_classifier import SignalClassifier
from .spatial import Flatten, LocallyConnected, Pool
from .spectral_conv import SpectralConv
from .training import above_recent_mean, no_progress, train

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
