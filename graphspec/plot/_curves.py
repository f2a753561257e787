"""Curves: responses, and the course of training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array, Floats
from .._errors import integer
from .._filters import Filter, prepare_filter
from .._filters.sampling import Response, Responses, as_bank, sample
from .._filters.series import Interval
from .._operators import Operator
from .._operators.core import require_operator
from .._spectrum import spectral_density
from .._splines import Spline
from ._shared import add_legend, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def response(
    g: Responses | Filter,
    L: Operator | None = None,
    *,
    H: Filter | None = None,
    domain: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A response or a bank, with its fitted form, over the operator's spectral density.

    Parameters
    ----------
    g : callable, list of callables, or a prepared filter
        What to draw. A complex response is drawn by its magnitude.
    L : Operator, optional
        For the density and the range.
    H : a prepared filter, optional
        Whose bands to draw, dashed. By default they are fitted to `g` on `L`, if they can be.
    domain : (float, float), optional
        The range of λ. The default is the operator's bounds, or else the response's own domain.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import graphspec as gs
    >>> ax = gs.plot.response(gs.responses.heat(2), gs.laplacian(gs.graphs.ring(100)))
    """
    bank = []
    if isinstance(g, Filter):
        H = g
    else:
        bank = as_bank(g)[0]
    if H and L is None:
        L = H._operator
    if H is None and L is not None:
        H = _fitted(bank, require_operator(L))
    low, high = _usual_domain(bank, L, H) if domain is None else domain

    ax = ax or new_axes()
    lam = np.linspace(low, high, 2001)
    scales = [band.scale for band in bank if isinstance(band, Spline) and band.scale]
    if H and H.solves and H.shifts[0] > 0:
        scales.append(H.shifts[0])
    if scales and low == 0:
        # All that matters would otherwise lie within the first pixel.
        least = min(*scales, high) / 100
        ax.set_xscale("symlog", linthresh=least)
        lam = np.append(low, np.geomspace(least / 100, high, 2000))

    for k, band in enumerate(bank):
        label = "response" if k == 0 else ""
        ax.plot(lam, _real(sample(band, lam)), color=f"C{k % 10}", label=label)
    if H:
        _draw_applied(ax, H, lam, dashed=bool(bank))
    if L is not None:
        _draw_density(ax, L)
    ax.set(xlabel="λ", ylabel="g(λ)")
    if low < high:
        ax.set_xlim(low, high)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=8)
    return ax


def _fitted(bank: list[Response], L: Operator) -> Filter | None:
    """None if nothing fits, since a response with a jump is still worth seeing."""
    for method in "chebyshev", "rational":
        with suppress(ValueError):
            return prepare_filter(bank, L, method=method)
    return None


def _usual_domain(bank: list[Response], L: Operator | None, H: Filter | None) -> Interval:
    if L is not None:
        return require_operator(L).bounds
    if H and len(H._form.eigenvalues):
        return H._form.eigenvalues[0], H._form.eigenvalues[-1]
    domain: Interval | None = getattr(bank[0], "domain", None) if bank else None
    if domain is None:
        raise ValueError("give an operator L, or the range of λ to draw as domain=")
    return domain


def _draw_density(ax: Any, L: Operator) -> None:
    """As a shade whose usual height nearly fills the axes. A spike is cut off."""
    points, density, _ = spectral_density(L, degree=80, probes=8)
    usual = np.quantile(density[density > 1e-3 * density.max()], 0.9)
    heights = 0.9 * (density / usual).clip(0, 1.1)
    shade = {"color": "0.88", "lw": 0, "zorder": 0, "label": "eigenvalue density"}
    ax.fill_between(points, heights, transform=ax.get_xaxis_transform(), **shade)


def _draw_applied(ax: Any, H: Filter, lam: Floats, dashed: bool) -> None:
    style = {"color": "black", "ls": "--", "lw": 0.7} if dashed else {}
    if H.multipliers is not None:
        lam, bands, label = H._form.eigenvalues, np.atleast_2d(H.multipliers), "multipliers"
        style |= {"ls": "", "marker": "."}
    elif H.method == "rational":
        bands, label = H._form.values(lam), f"rational function of {H.solves} solves"
    elif H.interval is None:
        bands, label = H._form.values(lam), "as applied"
    elif H.interval[0] < H.interval[1]:
        lam = lam[(lam >= H.interval[0]) & (lam <= H.interval[1])]
        bands, label = H._form.values(lam), f"polynomial of degree {H.degree}"
    else:
        return
    for k, values in enumerate(bands):
        options = {"color": f"C{k % 10}", "label": label if k == 0 else ""}
        ax.plot(lam, _real(values), **options | style)


def history(
    curves: Mapping[str, Sequence[float]], *, chosen: int | None = None, ax: Axes | None = None
) -> Axes:
    """Training curves, such as a classifier's `history`. Accuracies get an axis on the right.

    Parameters
    ----------
    curves : dict of lists, each of shape (epochs,)
        The values of each figure, by name.
    chosen : int, optional
        An epoch to mark, counted from 1, such as a model's ``chosen_epoch``.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import graphspec as gs
    >>> ax = gs.plot.history({"loss": [1.0, 0.5, 0.4], "val_loss": [1.0, 0.6, 0.7]}, chosen=2)
    """
    ax = ax or new_axes()
    right = ax.twinx() if any("accuracy" in name for name in curves) else ax
    right.set_ylabel("accuracy")
    ax.set(xlabel="epoch", ylabel="loss")
    lines = [
        (right if "accuracy" in name else ax).plot(range(1, len(values) + 1), values, f"C{k}")[0]
        for k, (name, values) in enumerate(curves.items())
    ]
    names = [*curves]
    if chosen is not None:
        epochs = max(map(len, curves.values()), default=0)
        lines.append(ax.axvline(integer("chosen", chosen, 1, epochs), color="black", ls=":"))
        names.append(f"chosen epoch, {chosen}")
    ax.locator_params("x", integer=True)
    add_legend(ax, lines, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def _real(values: Array) -> Array:
    return np.abs(values) if np.iscomplexobj(values) else values
