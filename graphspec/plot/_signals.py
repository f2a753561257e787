"""A signal on a graph or on a surface."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Floats
from .._errors import optional_import
from .._learning.labels import is_missing, is_number
from .._operators import Operator
from .._operators.matching import Matcher
from .._operators.named import is_named, receive
from .._types import GraphLike
from ._layout import layout
from ._shared import add_legend, edges_of, literal, new_axes, on_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_EDGES = 300_000  # that are drawn unasked
MOST_CLASSES = 20  # that get a legend: the palette has no more colours
_LIGHT = np.array([1, -2, 2]) / 3  # the direction from which a surface is lit
_INK = 60  # edges' length times their opacity, in widths of the picture: more looks like a slab
_FAINTEST, _BOLDEST = 0.06, 0.35  # the edges' opacity
_EDGE_GROUPS = 32  # edges darken each other only where they are in different groups


def signal(
    A: GraphLike | Operator,
    x: ArrayLike | Sequence[object],
    coords: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    marked: ArrayLike | None = None,
    edges: bool | None = None,
    symmetrize: str | None = None,
    **style: Any,
) -> Axes:
    """A signal on a graph, as coloured nodes.

    Parameters
    ----------
    A : sparse or dense array of shape (n, n), or Operator
        The graph. With an operator from `mesh_laplacian`, numbers are drawn on the surface.
    x : array, shape (n,)
        Numbers, which get a colour bar; or class names, which get a legend. NaN and None are grey.
    coords : array, shape (n, 2) or (n, 3), optional
        Where each node is. The default is `layout`, or a mesh's vertices.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    label : str, optional
        For the colour bar or the legend. It is shown as it is, never as mathematics.
    marked : array of bool, shape (n,), or node numbers, optional
        Nodes to ring in black, such as those whose labels were given.
    edges : bool, optional
        Whether to draw the edges, which by default happens if there are at most 300,000. They are
        fainter the more of them there are, and a tangle is drawn only in part.
    symmetrize : optional
        How to combine the two directions of an edge, as in `laplacian`.
    **style
        For Matplotlib's ``scatter``. A surface takes ``cmap``, ``vmin`` and ``vmax``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> points = np.random.default_rng(0).random((200, 2))
    >>> ax = gs.plot.signal(gs.graphs.knn(points), points[:, 0], points, marked=[0, 1])
    """
    graph = edges_of(A, symmetrize)
    n = graph.shape[0]
    matcher = Matcher(A, n)
    x = _numbers_or_names(_in_order(matcher, "x", x))
    coords = None if coords is None else _in_order(matcher, "coords", coords)
    marked = matcher.nodes("marked", marked)
    style |= {key: _in_order(matcher, key, each) for key, each in style.items() if is_named(each)}
    matcher.warn_if_mixed()
    if x.shape != (n,) or x.dtype.kind == "c":
        raise ValueError(
            f"x must be real with shape ({n},), not {x.dtype} {x.shape}; plot one column"
        )
    surface = A.surface if isinstance(A, Operator) else None
    if surface and coords is None:
        coords = surface[0]
    coords = _positions(graph, coords, ax)
    solid = coords.shape[1] == 3
    if marked is not None:
        marked = _marked_nodes(marked, n)
    ax = ax or new_axes(projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        raise ValueError(
            "three-dimensional coords need axes made with projection='3d', and only they do"
        )

    label = literal(label or "")
    if surface and x.dtype.kind in "biuf":
        faces = surface[1]
        _shade(ax, coords[faces], x[faces].mean(axis=1), label, style)
    else:
        _scatter(ax, graph, coords, x, label, edges, style)
    if marked is not None:
        _ring(ax, coords[marked], np.median(_node_size(n, style)))
    ax.set_aspect("equal")
    if solid:
        ax.set_box_aspect(ax.get_box_aspect(), zoom=1.25)  # type: ignore[call-arg]
    ax.set_axis_off()
    return ax


def _in_order(matcher: Matcher, what: str, values: Any) -> Any:
    """A dict serves too, as NetworkX's layouts give."""
    return (
        matcher.rows(what, values)
        if isinstance(values, dict)
        else receive(matcher, what, values).array
    )


def _numbers_or_names(x: Any) -> Array:
    """Numbers with NaN for a gap, or else objects with None."""
    array = on_host(x)
    if array.dtype.kind in "biufc" or array.ndim != 1:
        return array
    # Beside text, NumPy has turned a list's NaN into a name.
    x = np.array(x, object) if isinstance(x, list | tuple) else array
    cells = [None if is_missing(cell) or cell != cell else cell for cell in x.tolist()]
    if x.dtype.kind == "O" and all(cell is None or is_number(cell) for cell in cells):
        return np.array(cells, float)
    return np.where([cell is None for cell in cells], np.array(None), x.astype(str))


def _positions(graph: sp.csr_array, coords: Any, ax: Axes | None) -> Array:
    """The checked coordinates, or else a layout that suits the axes."""
    if coords is None:
        coords = layout(graph, 3 if getattr(ax, "name", "") == "3d" else 2)
    coords = on_host(coords)
    n = graph.shape[0]
    if coords.shape not in ((n, 2), (n, 3)) or not np.isfinite(coords).all():
        raise ValueError(
            f"coords must be finite, with shape ({n}, 2) or ({n}, 3), not {coords.shape}"
        )
    return coords


def _shade(ax: Any, corners: Floats, values: Floats, label: str, style: dict[str, Any]) -> None:
    """Each face takes the mean of its corners, and is darker the more it slants."""
    cm = optional_import("matplotlib.cm", "plot")
    solid = corners.shape[2] == 3
    scale = cm.ScalarMappable(cmap=style.get("cmap"))
    scale.set_array(np.ma.masked_invalid(values))
    scale.set_clim(style.get("vmin"), style.get("vmax"))
    colours = np.where(np.isfinite(values)[:, None], scale.to_rgba(values)[:, :3], 0.6)
    if solid:
        normals = np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1))
        facing = np.abs(normals @ _LIGHT) / np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
        colours *= 0.65 + 0.35 * facing[:, None]
    look = {"facecolors": colours, "lw": 0, "antialiased": False, "rasterized": True}
    if solid:
        faces = optional_import("mpl_toolkits.mplot3d.art3d", "plot").Poly3DCollection
        ax.add_collection3d(faces(corners, **look))
        ax.auto_scale_xyz(*corners.reshape(-1, 3).T, had_data=False)
    else:
        faces = optional_import("matplotlib.collections", "plot").PolyCollection
        ax.add_collection(faces(corners, **look))
        ax.autoscale_view()
    ax.figure.colorbar(scale, ax=ax, label=label, shrink=0.7)


def _scatter(
    ax: Any,
    graph: sp.csr_array,
    coords: Floats,
    x: Array,
    label: str,
    edges: bool | None,
    style: dict[str, Any],
) -> None:
    n = len(x)
    if edges is None:
        edges = graph.nnz <= 2 * MOST_EDGES
    if edges:
        _draw_edges(ax, graph, coords)
    usual = {"s": _node_size(n, style), "linewidth": 0, "zorder": 2, "rasterized": n > 5000}
    collections = optional_import("matplotlib.collections", "plot")
    cbook = optional_import("matplotlib.cbook", "plot")
    style = usual | cbook.normalize_kwargs(style, collections.Collection)  # such as lw
    if coords.shape[1] == 3:
        style["depthshade"] = False
    if x.dtype.kind in "biuf":
        _colours(ax, coords, x, label, style)
    else:
        _classes(ax, coords, x, label, style)


def _draw_edges(ax: Any, graph: sp.csr_array, coords: Floats) -> None:
    """Many or long edges are faded. If the faintest would still hide the nodes, some are drawn."""
    ends = coords[np.transpose(sp.triu(graph, 1).coords)].astype(float)
    width = np.ptp(coords, axis=0).max() or 1.0
    length = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).sum() / width
    ink = _INK * min(1, 500 / len(coords)) ** 0.5  # small nodes are hidden sooner
    opacity = min(ink / max(length, 1), _BOLDEST)
    count = round(len(ends) * min(1, opacity / _FAINTEST))
    ends = ends[np.random.default_rng(0).permutation(len(ends))[:count]]
    # One line with gaps is far quicker than a line for each edge, but it never darkens itself.
    path = np.pad(ends, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    look = {"color": "black", "alpha": max(opacity, _FAINTEST), "lw": 0.4, "zorder": 1}
    for part in np.array_split(path, np.clip(count // 100, 1, _EDGE_GROUPS)):
        ax.plot(*part.reshape(-1, coords.shape[1]).T, rasterized=True, **look)


def _marked_nodes(marked: Any, n: int) -> Array:
    marked = on_host(marked)
    if marked.dtype == bool and marked.shape == (n,):
        return np.flatnonzero(marked)
    if marked.ndim > 1 or (marked.size and marked.dtype.kind not in "iu"):
        raise ValueError(f"marked must be a boolean mask of shape ({n},), or node numbers")
    if ((marked < 0) | (marked >= n)).any():
        raise ValueError(f"marked must hold node numbers from 0 to {n - 1}")
    return marked.astype(int).ravel()


def _ring(ax: Any, coords: Floats, node_size: float) -> None:
    """A few rings are large enough to find, and many are fine enough to see past."""
    room = 5000 / max(len(coords), 1)
    size = 2 * node_size + min(room, 40)
    look = {"s": size, "lw": np.clip(room / 20, 0.12, 1.1), "zorder": 3}
    ax.scatter(*coords.T, facecolors="none", edgecolors="black", **look)


def _node_size(n: int, style: dict[str, Any]) -> Any:
    return style.get("s", float(np.clip(15_000 / n, 0.6, 50)))


def _colours(ax: Any, coords: Floats, x: Array, label: str, style: dict[str, Any]) -> None:
    finite = np.isfinite(x)
    if not finite.all():
        sizes = _style_of(~finite, style)["s"]
        ax.scatter(*coords[~finite].T, color="0.6", s=sizes, lw=0, zorder=2)
    points = ax.scatter(*coords[finite].T, c=x[finite].astype(float), **_style_of(finite, style))
    ax.figure.colorbar(points, ax=ax, label=label, shrink=0.7)


def _style_of(chosen: Array, style: dict[str, Any]) -> dict[str, Any]:
    """For a mask of nodes. What is as long as the mask has an entry for each, unless a colour."""
    picked = dict(style)
    for key, each in style.items():
        is_colour = isinstance(each, str) or (isinstance(each, tuple) and key.endswith("color"))
        is_sequence = isinstance(each, Sequence) or getattr(each, "ndim", 0) > 0
        if is_sequence and not is_colour and len(each) == len(chosen):
            picked[key] = list(itertools.compress(each, chosen))
    return picked


def _classes(ax: Any, coords: Floats, x: Array, label: str, style: dict[str, Any]) -> None:
    matplotlib = optional_import("matplotlib", "plot")
    known = np.array([name is not None for name in x.tolist()])
    names, codes = np.unique(x[known].astype(str), return_inverse=True)
    palette = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"].colors
    colours = np.full((len(x), 3), 0.8)
    colours[known] = np.array(palette)[codes % len(palette)]
    ax.scatter(*coords.T, c=colours, **style)
    if 0 < len(names) <= MOST_CLASSES:
        dot = optional_import("matplotlib.lines", "plot").Line2D
        dots = [dot([], [], marker="o", ls="", color=colour) for colour in palette[: len(names)]]
        add_legend(ax, dots, names, title=label, loc="center left", bbox_to_anchor=(1, 0.5))
