"""What every picture needs: axes, a graph on the host, and text that stays text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._backend import HOST, Array, as_scipy
from .._backend.exchange import to_host
from .._errors import optional_import
from .._operators import Operator
from .._operators.adjacency import read_symmetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def new_axes(**options: Any) -> Axes:
    figure = optional_import("matplotlib.pyplot", "plot").figure(layout="constrained")
    ax: Axes = figure.add_subplot(**options)
    return ax


def edges_of(A: Any, symmetrize: str | None) -> sp.csr_array:
    if isinstance(A, Operator):
        A = abs(A.tocsr())
        symmetrize = "max"
    return as_scipy(read_symmetric(HOST, A, symmetrize)[1])


def on_host(array: Any) -> Array:
    return np.asarray(to_host(array))


def literal(text: str) -> str:
    return text.replace("$", r"\$")


def add_legend(ax: Any, handles: list[Any], names: Any, **options: Any) -> None:
    # Matplotlib hides a label that starts with "_", so the text is set afterwards.
    legend = ax.legend(handles, ["."] * len(handles), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names):
        text.set(text=name, parse_math=False)
