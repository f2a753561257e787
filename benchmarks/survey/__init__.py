"""Every public function, estimator and command, beside the few lines that would replace it."""

from . import (  # noqa: F401 (each lists its jobs as it loads)
    commands,
    estimators,
    files,
    filters,
    graphs,
    layers,
    operators,
    plots,
    pytorch,
    spectrum,
)
from .jobs import JOBS

__all__ = ["JOBS"]
