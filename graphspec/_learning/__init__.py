"""The estimators, built on the trainer in `nn`. Users find these names there."""

from .features import row_normalize
from .loading import load
from .node_classifier import NodeClassifier
from .node_regressor import NodeRegressor
from .report import Report
from .signal_classifier import SignalClassifier

__all__ = ["NodeClassifier", "NodeRegressor", "Report", "SignalClassifier", "load", "row_normalize"]
