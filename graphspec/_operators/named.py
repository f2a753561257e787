"""Signals whose rows have names: they go in by name, and results come back under the same names."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from .._backend import Array, from_gpu
from .._backend.exchange import like
from .foreign import is_default
from .matching import Matcher, index_of, is_xarray

BAND = "band"  # xarray's dimension for a bank's results


class Received(NamedTuple):
    """A signal in the graph's order, and the way back for a result in that order."""

    array: Any
    give_back: Callable[[Array], Any]

    def give_bands(self, bands: Array) -> Any:
        """pandas has no third axis, so it gets a list."""
        if not isinstance(self.give_back, _Labels):
            return self.give_back(bands)
        return self.give_back.bands(bands)


def is_named(x: object) -> TypeGuard[Any]:
    return hasattr(x, "iloc") or is_xarray(x)


def receive(matcher: Matcher, what: str, x: Any) -> Received:
    """Any signal, with its nodes first."""
    if not is_named(x):
        matcher.note_unnamed(what)
        return Received(x, functools.partial(like, x))
    places = matcher.places(what, index_of(x))
    values = numbers_of(x)
    return Received(values if places is None else values[places], _Labels(x, places))


def receive_bands(matcher: Matcher, what: str, bands: Any) -> Received:
    """What a bank gave. The result goes back as its first band came."""
    if is_named(bands) and BAND in getattr(bands, "dims", ()):
        bands = list(bands.drop_vars(BAND, errors="ignore").transpose(BAND, ...))
    elif is_named(bands):
        raise TypeError(
            f"{what} must be a bank's results: a list with one for each band, or a DataArray with "
            f"the dimension {BAND!r}"
        )
    if not (isinstance(bands, list | tuple) and any(map(is_named, bands))):
        return Received(bands, functools.partial(like, bands))
    each = [receive(matcher, what, with_columns_of(bands[0], band)) for band in bands]
    matcher.warn_if_mixed()
    return Received(np.stack([band.array for band in each]), each[0].give_back)


def with_columns_of(model: Any, table: Any) -> Any:
    """A second table in a call. Its other axes follow the model's, if they have its labels."""
    if not (is_named(model) and is_named(table) and model.ndim == table.ndim):
        return table
    if is_xarray(model) and is_xarray(table) and {*model.dims[1:]} <= {*table.dims}:
        table = table.transpose(..., *model.dims[1:])
    for axis in range(1, model.ndim):
        table = with_labels(table, axis, labels_along(model, axis))
    return table


def labels_along(table: Any, axis: int) -> list[Any] | None:
    """For an axis after the first, if it has any."""
    if not is_named(table) or axis >= table.ndim:
        return None
    index = table.indexes.get(table.dims[axis]) if is_xarray(table) else table.columns
    return None if index is None else list(index)


def with_labels(table: Any, axis: int, labels: list[Any] | None) -> Any:
    """The table in the order of these labels, if they are its own in another order."""
    places = {label: k for k, label in enumerate(labels_along(table, axis) or [])}
    if not labels or places.keys() != {*labels} or len(places) != table.shape[axis]:
        return table
    order = [places[label] for label in labels]
    return table.isel({table.dims[axis]: order}) if is_xarray(table) else table.iloc[:, order]


def for_columns_of(table: Any, what: str, values: Any) -> Any:
    """One value for each of a table's columns. If both have names, each column must be found."""
    if not (is_named(table) and is_named(values) and table.ndim > 1):
        return values
    index = index_of(values)
    columns = _second_index(table, index.name) if is_xarray(table) else table.columns
    wanted, given = columns.tolist(), index.tolist()
    if wanted == given:
        return values
    has_names = not (is_default(columns) or is_default(index))
    for spell in (lambda name: name), str:  # a file's header is text, even if it holds numbers
        places = {spell(name): k for k, name in enumerate(given)}
        if len(places) == len(given) and all(spell(name) in places for name in wanted):
            rows = [places[spell(name)] for name in wanted]
            if has_names:
                return np.asarray(values)[rows]
            if len(given) == len(wanted) and rows != sorted(rows):  # by name, or by position?
                break
    else:
        if not has_names:
            return values
    raise ValueError(
        f"the index of {what} begins {given[:3]}, and the columns of the signals {wanted[:3]}, "
        f"which leaves open how they pair. Give {what} the columns' own index, or pass "
        f"{what}.to_numpy() if it is in their order"
    )


def _second_index(table: Any, name: Any) -> Any:
    """A DataArray's coordinate of this name along its second dimension, or else its index."""
    dim = table.dims[1]
    if name in table.coords and table.coords[name].dims == (dim,):
        return table.coords[name].to_index()
    return index_of(table.transpose(dim, ...))


def numbers_of(table: Any) -> Array:
    """A table's values. pandas would give objects for booleans beside floats, or nullable ones."""
    values = np.asarray(table)
    dtypes = np.ravel(getattr(table, "dtypes", []))
    if values.dtype == object and len(dtypes) and all(dtype.kind in "biuf" for dtype in dtypes):
        is_mask = all(dtype.kind == "b" for dtype in dtypes) and not table.isna().any(axis=None)
        return table.to_numpy(bool) if is_mask else table.to_numpy(float, na_value=np.nan)
    return values


class _Labels:
    """Makes results like a model, whose row for each node is at `places`."""

    def __init__(self, model: Any, places: Array) -> None:
        self._model = model
        self._nodes: Any = slice(None)
        if places is not None:
            self._nodes = np.empty_like(places)
            self._nodes[places] = np.arange(len(places))

    def __call__(self, result: Array) -> Any:
        model, values = self._model, from_gpu(result)[self._nodes]
        if not hasattr(model, "iloc"):
            return model.copy(deep=False, data=values).drop_encoding()
        pandas = sys.modules["pandas"]
        if model.ndim == 1:
            return pandas.Series(values, model.index, name=model.name, copy=False)
        return pandas.DataFrame(values, model.index, model.columns, copy=False)

    def bands(self, results: Array) -> Any:
        each = [*map(self, results)]
        if hasattr(self._model, "iloc"):
            return each
        if BAND in self._model.dims:
            raise ValueError(f"the signal has a dimension {BAND!r} already; rename that one")
        return sys.modules["xarray"].concat(each, BAND)
