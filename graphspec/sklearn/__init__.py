"""scikit-learn's spectral estimators, with its arguments, on graphspec's solvers."""

from .._errors import optional_import

optional_import("sklearn", "sklearn")

from ._clustering import SpectralClustering  # noqa: E402
from ._embedding import SpectralEmbedding  # noqa: E402
from ._spreading import LabelSpreading  # noqa: E402

__all__ = ["LabelSpreading", "SpectralClustering", "SpectralEmbedding"]
