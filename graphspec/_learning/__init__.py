"""The estimators, built on the trainer in `nn`. Users find these names there."""

from .estimator import Estimator
from .features import row_normalize
from .loading import load
from .node_classifier import NodeClassifier
from .node_regressor import NodeRegressor
from .report import Report
from .signal_classifier import SignalClassifier

__all__ = [
    "Estimator",
    "NodeClassifier",
    "NodeRegressor",
    "Report",
    "SignalClassifier",
    "load",
    "row_normalize",
]
