"""Pictures, on Matplotlib. Each function draws on `ax` or on a new figure, and returns the axes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ._backend import HOST, Array, Floats, as_scipy, from_gpu
from ._errors import one_of, optional_import
from ._filters import EigenFilter, RationalFilter, prepare_filter
from ._filters.choosing import Filter
from ._filters.sampling import Responses, as_bank, sample
from ._operators import Operator, laplacian
from ._operators.adjacency import read_symmetric
from ._operators.core import require_operator
from ._spectrum import eigenbasis, spectral_density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["history", "layout", "response", "signal"]

MOST_EDGES, MOST_CLASSES = 300_000, 20
_LAID_OUT_COMPONENTS, _EVENNESS = 30, 0.7
_LIGHT = np.array([1, -2, 2]) / 3


def signal(
    A: Any,
    x: Any,
    coords: Any = None,
    *,
    ax: Any = None,
    label: str | None = None,
    edges: bool | None = None,
    symmetrize: str | None = None,
    **style: Any,
) -> "Axes":
    """A signal on a graph, as coloured nodes.

    Parameters
    ----------
    A : sparse or dense array of shape (n, n), or Operator
        The graph. With an operator from `mesh_laplacian`, numbers are drawn on the surface.
    x : array, shape (n,)
        Numbers, which get a colour bar; or class names, which get a legend. NaN and None are grey.
    coords : array, shape (n, 2) or (n, 3), optional
        The default is `layout`, or a mesh's vertices.
    ax : Axes, optional
    label : str, optional
        For the colour bar or the legend. It is shown as it is, never as mathematics.
    edges : bool, optional
        By default edges are drawn if there are at most 300,000.
    symmetrize : optional
        As in `laplacian`.
    **style
        For Matplotlib's ``scatter``. A surface takes ``cmap``, ``vmin`` and ``vmax``.
    """
    graph, x = _edges(A, symmetrize), _on_host(x)
    n, surface = graph.shape[0], A.surface if isinstance(A, Operator) else None
    coords = surface[0] if surface and coords is None else coords
    if x.shape != (n,) or x.dtype.kind == "c":
        raise ValueError(
            f"x must be real with shape ({n},), not {x.dtype} {x.shape}; plot one column"
        )
    coords = (
        layout(graph, 3 if getattr(ax, "name", "") == "3d" else 2)
        if coords is None
        else _on_host(coords)
    )
    if coords.shape not in ((n, 2), (n, 3)) or not np.isfinite(coords).all():
        raise ValueError(
            f"coords must be finite, with shape ({n}, 2) or ({n}, 3), not {coords.shape}"
        )
    solid = coords.shape[1] == 3
    ax = ax or _new_axes(projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        raise ValueError(
            "three-dimensional coords need axes made with projection='3d', and only they do"
        )

    if surface and x.dtype.kind in "biuf":
        _shade(ax, coords[surface[1]], x[surface[1]].mean(axis=1), _literal(label or ""), style)
    else:
        _scatter(ax, graph, coords, x, _literal(label or ""), edges, style)
    ax.set_aspect("equal")
    ax.set_axis_off()
    axes: Axes = ax
    return axes


def _shade(ax: Any, corners: Floats, values: Floats, label: str, style: dict[str, Any]) -> None:
    """Each face takes the mean of its corners, and is darker the more it slants."""
    cm, solid = optional_import("matplotlib.cm", "plot"), corners.shape[2] == 3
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
    ax: Any, graph: sp.csr_array, coords: Floats, x: Array, label: str, edges: bool | None,
    style: dict[str, Any],
) -> None:  # fmt: skip
    n, solid = len(x), coords.shape[1] == 3
    if graph.nnz <= 2 * MOST_EDGES if edges is None else edges:
        # One line with gaps is far quicker to draw than a line for each edge.
        first, second = sp.triu(graph).coords
        path = np.stack(
            [coords[first], coords[second], np.full_like(coords[first], np.nan, float)], 1
        )
        for part in np.array_split(path, 1 + len(path) // 10_000):
            ax.plot(
                *part.reshape(-1, coords.shape[1]).T,
                color="0.75",
                lw=0.4,
                zorder=1,
                rasterized=True,
            )
    style = {
        "s": float(np.clip(15_000 / n, 0.6, 50)),
        "lw": 0,
        "zorder": 2,
        "rasterized": n > 5000,
    } | style
    style |= {"depthshade": False} if solid else {}
    (_colours if x.dtype.kind in "biuf" else _classes)(ax, coords, x, label, style)


def _colours(ax: Any, coords: Floats, x: Array, label: str, style: dict[str, Any]) -> None:
    finite = np.isfinite(x)
    if not finite.all():
        ax.scatter(*coords[~finite].T, color="0.6", s=style["s"], lw=0, zorder=2)
    points = ax.scatter(*coords[finite].T, c=x[finite].astype(float), **style)
    ax.figure.colorbar(points, ax=ax, label=label, shrink=0.7)


def _classes(ax: Any, coords: Floats, x: Array, label: str, style: dict[str, Any]) -> None:
    matplotlib = optional_import("matplotlib", "plot")
    known = np.array([name is not None and name == name for name in x.tolist()])
    names, codes = np.unique(x[known].astype(str), return_inverse=True)
    palette = matplotlib.colormaps["tab10" if len(names) <= 10 else "tab20"].colors
    colours = np.full((len(x), 3), 0.8)
    colours[known] = np.array(palette)[codes % len(palette)]
    ax.scatter(*coords.T, c=colours, **style)
    if 0 < len(names) <= MOST_CLASSES:
        dot = optional_import("matplotlib.lines", "plot").Line2D
        dots = [dot([], [], marker="o", ls="", color=colour) for colour in palette[: len(names)]]
        _legend(ax, dots, names, title=label, loc="center left", bbox_to_anchor=(1, 0.5))


def layout(A: Any, dimensions: int = 2, *, symmetrize: str | None = None) -> Floats:
    """Coordinates from the lowest eigenvectors, with the components side by side.

    Eigenvectors crowd most nodes together, so each is moved towards its ranks.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
    dimensions : {2, 3}
    symmetrize : optional
        As in `laplacian`.

    Returns
    -------
    ndarray, shape (n, dimensions)
    """
    one_of("dimensions", str(dimensions), ("2", "3"))
    graph = _edges(A, symmetrize)
    labels = connected_components(graph)[1]
    sizes, members = np.bincount(labels), np.argsort(labels, kind="stable")
    starts, by_size = np.cumsum(sizes) - sizes, np.argsort(-sizes, kind="stable")

    # Each component starts as a circle in the unit square, and the largest get their eigenvectors.
    coords = np.full((len(labels), dimensions), 0.5)
    angles = 2 * np.pi * (np.argsort(members) - starts[labels]) / sizes[labels]
    coords[:, :2] += 0.4 * np.c_[np.cos(angles), np.sin(angles)] * (sizes[labels, None] > 1)
    for component in by_size[:_LAID_OUT_COMPONENTS]:
        nodes = members[starts[component] :][: sizes[component]]
        if len(nodes) > dimensions + 1:
            L = laplacian(graph[nodes][:, nodes], "random_walk")
            vectors = eigenbasis(L, dimensions + 1, tol=1e-5).vectors[:, 1:]
            vectors = (vectors - vectors.min(axis=0)) / np.ptp(vectors, axis=0)
            ranks = np.stack([np.searchsorted(np.sort(v), v) for v in vectors.round(9).T], axis=1)
            coords[nodes] = _EVENNESS * ranks / len(nodes) + (1 - _EVENNESS) * vectors

    sides, corners = np.sqrt(sizes) * 1.1 + 1, np.zeros((len(sizes), dimensions))
    width, (left, top, height) = max(sides.max(), np.sqrt((sides**2).sum())), (0.0, 0.0, 0.0)
    for component in by_size.tolist():  # in rows, as on shelves
        if left + sides[component] > width:
            left, top, height = 0.0, top + height, 0.0
        corners[component, :2] = left, top
        left, height = left + sides[component], max(height, sides[component])
    placed: Floats = corners[labels] + coords * np.sqrt(sizes)[labels, None]
    return placed


def response(
    g: Responses | Filter,
    L: Operator | None = None,
    *,
    H: Filter | None = None,
    domain: tuple[float, float] | None = None,
    ax: Any = None,
) -> "Axes":
    """A response or a bank, with its fitted form, over the operator's spectral density.

    Parameters
    ----------
    g : callable, list of callables, or a prepared filter
        A complex response is drawn by its magnitude.
    L : Operator, optional
        For the density and the range.
    H : a prepared filter, optional
        Whose bands to draw, dashed. By default they are fitted to `g` on `L`, if they can be.
    domain : (float, float), optional
        The default is the operator's bounds, or else the response's own domain.
    ax : Axes, optional
    """
    bank, H = ([], g) if isinstance(g, Filter) else (as_bank(g)[0], H)
    L = H._operator if H and L is None else L
    if L is not None:
        domain = domain or require_operator(L).bounds
        for method in () if H else ("chebyshev", "rational"):
            with suppress(ValueError):  # a response with a jump is still worth seeing
                H = H or prepare_filter(bank, L, method=method)
    elif isinstance(H, EigenFilter) and len(H._basis_values):
        domain = domain or (H._basis_values[0], H._basis_values[-1])
    if (domain := domain or getattr(bank and bank[0], "domain", None)) is None:
        raise ValueError("give an operator L, or the range of λ to draw as domain=")
    ax, lam = ax or _new_axes(), np.linspace(domain[0], domain[1], 2001)
    if isinstance(H, RationalFilter) and H.solves and 0 == lam[0] < (least := H.shifts[0] / 100):
        # All that matters would otherwise lie within the first pixel.
        ax.set_xscale("symlog", linthresh=least)
        lam = np.append(lam[0], np.geomspace(least / 100, lam[-1], 2000))

    for k, band in enumerate(bank):
        ax.plot(lam, _real(sample(band, lam)), color=f"C{k % 10}", label="response" * (k == 0))
    if H:
        _draw_applied(ax, H, lam, dashed=bool(bank))
    if L is not None:
        points, density, _ = spectral_density(L, degree=80, probes=8)
        heights = 0.9 * (density / np.quantile(density[density > 1e-3 * density.max()], 0.9)).clip(
            0, 1.1
        )
        shade = {"color": "0.88", "lw": 0, "zorder": 0, "label": "eigenvalue density"}
        ax.fill_between(points, heights, transform=ax.get_xaxis_transform(), **shade)
    ax.set(xlabel="λ", ylabel="g(λ)")
    if lam[0] < lam[-1]:
        ax.set_xlim(lam[0], lam[-1])
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    axes: Axes = ax
    return axes


def _draw_applied(ax: Any, H: Filter, lam: Floats, dashed: bool) -> None:
    style = {"color": "black", "ls": "--", "lw": 0.7} if dashed else {}
    if isinstance(H, EigenFilter):
        lam, bands, label = H._basis_values, np.atleast_2d(H.multipliers), "multipliers"
        style |= {"ls": "", "marker": "."}
    elif isinstance(H, RationalFilter):
        bands, label = H._values(lam), f"rational function of {H.solves} solves"
    elif H.interval[0] < H.interval[1]:
        lam = lam[(lam >= H.interval[0]) & (lam <= H.interval[1])]
        bands, label = H._values(lam), f"polynomial of degree {H.degree}"
    else:
        return
    for k, values in enumerate(bands):
        ax.plot(lam, _real(values), label=label * (k == 0), **{"color": f"C{k % 10}"} | style)


def history(curves: Mapping[str, Sequence[float]], *, ax: Any = None) -> "Axes":
    """Training curves, such as a classifier's `history`. Accuracies get an axis on the right.

    Parameters
    ----------
    curves : dict of lists, each of shape (epochs,)
    ax : Axes, optional
    """
    ax = ax or _new_axes()
    right = ax.twinx() if any("accuracy" in name for name in curves) else ax
    right.set_ylabel("accuracy")
    ax.set(xlabel="epoch", ylabel="loss")
    lines = [
        (right if "accuracy" in name else ax).plot(range(1, len(values) + 1), values, f"C{k}")[0]
        for k, (name, values) in enumerate(curves.items())
    ]
    _legend(ax, lines, list(curves), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    axes: Axes = ax
    return axes


def _new_axes(**options: Any) -> Any:
    return (
        optional_import("matplotlib.pyplot", "plot")
        .figure(layout="constrained")
        .add_subplot(**options)
    )


def _edges(A: Any, symmetrize: str | None) -> sp.csr_array:
    if isinstance(A, Operator):
        A, symmetrize = abs(A.tocsr()), "max"
    return as_scipy(read_symmetric(HOST, A, symmetrize)[1])


def _on_host(array: Any) -> Array:
    return np.asarray(from_gpu(array))


def _real(values: Array) -> Array:
    return np.abs(values) if np.iscomplexobj(values) else values


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _legend(ax: Any, handles: list[Any], names: Any, **options: Any) -> None:
    # Matplotlib hides a label that starts with "_", so the text is set afterwards.
    legend = ax.legend(handles, ["."] * len(handles), frameon=False, **options)
    for text, name in zip(legend.get_texts(), names):
        text.set(text=name, parse_math=False)
