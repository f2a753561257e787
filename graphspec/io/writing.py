"""Writing results."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterable, Mapping, Sequence
from mimetypes import MimeTypes
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from .._backend.exchange import is_foreign, to_host
from .._files import PathLike, require_not_input
from .._operators.matching import Matcher, as_objects
from .formats import FORMATS
from .formulas import protect
from .mesh_files import MESH_ENDINGS
from .source import COMPRESSION, NOT_TEXT, SPREADSHEETS, suffix, writing

_ROWS_AT_ONCE = 10_000
# Names that promise another format. Python's own table knows those of pictures and documents.
_NOT_CSV = {
    *(ending for ending, kind in MimeTypes().types_map[True].items() if kind != "text/plain"),
    *(ending for format in FORMATS.values() for ending in format.endings),
    *MESH_ENDINGS,
    *NOT_TEXT,
    *SPREADSHEETS,
    *(".npy", ".net", ".graph", ".jpg", ".webp", ".vtk", ".glb"),
} - {".csv"}


def write_table(
    target: PathLike | TextIO,
    ids: Sequence[Any],
    columns: Mapping[str, Any] | Iterable[tuple[str, Any]],
    *,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write CSV with a header, the node id first, commas, decimal points and full precision.

    Text that a spreadsheet would run as a formula gets an apostrophe, which our readers remove.

    Parameters
    ----------
    target : path or text stream
        Where to write. A file appears whole or not at all.
    ids : array, shape (n,)
        The name of each node.
    columns : dict of arrays of shape (n,), or pairs of a name and an array
        The header and the values of each column. A Series is matched to the ids by its index.
    inputs : list of path
        Files that must not be overwritten.

    Examples
    --------
    >>> import sys
    >>> import graphspec as gs
    >>> gs.io.write_table(sys.stdout, ["ann"], {"height": [1.5]})
    node,height
    ann,1.5
    """
    if len(shape := getattr(ids, "shape", ())) > 1:
        raise ValueError(f"ids must hold one name for each node, not have shape {shape}")
    ids = to_host(ids) if is_foreign(ids) else ids
    pairs = [("node", as_objects(ids))]
    named = columns.items() if hasattr(columns, "items") else columns
    matcher = Matcher(None, len(ids), list(ids))
    pairs += [
        (name, _as_column(matcher.rows(f"column {name!r}", values))) for name, values in named
    ]
    for name, values in pairs:
        if values.shape != (len(ids),) or values.dtype.kind == "c":
            raise ValueError(
                f"column {name!r} must be real or text with shape ({len(ids)},), "
                f"not {values.dtype} {values.shape}"
            )
    if hasattr(target, "write"):
        return _write(target, pairs)
    require_not_input(target, inputs)
    require_csv_name(target)
    with writing(target) as packed:
        stream = io.TextIOWrapper(packed, "utf-8", newline="")
        _write(stream, pairs)
        stream.detach()


def require_csv_name(path: PathLike) -> None:
    if {suffix(path), Path(path).suffix.lower()} & _NOT_CSV - COMPRESSION.keys():
        raise ValueError(f"results are written as CSV, which {path} would hide; name it .csv")


def _as_column(values: Any) -> Any:
    """An array in which integers stay whole beside gaps. A gap is masked, or None."""
    if hasattr(values, "isna") and not isinstance(getattr(values, "dtype", None), np.dtype):
        return np.where(values.isna(), None, values.astype(object))
    is_list = isinstance(values, Sequence) and not isinstance(values, str | bytes)
    values = _from_list(values) if is_list else np.asanyarray(values)
    if values.dtype.name.endswith("[ns]"):  # Python's times, which read better, end at [us]
        is_gap = np.ma.filled(np.isnat(values), True)
        coarser = values.astype(values.dtype.name.replace("[ns]", "[us]"))
        is_whole = (is_gap | np.asarray(coarser == values)).all()
        return coarser if is_whole else values
    return values


def _from_list(values: Sequence[Any]) -> Any:
    """In NumPy's common type where that harms no value, and otherwise as objects."""
    if any(isinstance(value, str | bytes) for value in values):
        return as_objects(values)  # each would take as much memory as the longest
    is_known = np.array([not _is_gap(value) for value in values], bool)
    given = [*itertools.compress(values, is_known)]  # a gap has no say in the type
    known = np.asarray(given)
    if known.dtype.kind == "f" and (abs(known) >= 2**53).any():
        return as_objects(values)  # long integers have been rounded
    if known.dtype.kind in "mM" and len({np.asarray(time).dtype for time in given}) > 1:
        return as_objects(values)  # in the finest of their units, a distant time would overflow
    column = np.ma.array(np.zeros((len(values), *known.shape[1:]), known.dtype), mask=True)
    column[is_known] = known
    return column


def _write(stream: Any, pairs: list[tuple[str, Any]]) -> None:
    plain = csv.writer(stream, lineterminator="\n")
    quoting = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    plain.writerow(protect(str(name)) for name, _ in pairs)
    for start in range(0, len(pairs[0][1]), _ROWS_AT_ONCE):
        cells = [_cells(values[start : start + _ROWS_AT_ONCE]) for _, values in pairs]
        for row in zip(*cells):
            # Unquoted, these would read back as a comment, or suggest another separator.
            odd = row[0][:1] in "#%" or any(sign in row[0] for sign in ";|\t")
            (quoting if odd else plain).writerow(row)


def _cells(values: Any) -> list[Any]:
    if values.dtype.kind in "biuf":
        return list(values.tolist())
    if values.dtype.kind in "mM":  # `tolist` gives a bare number where Python has no such time
        pairs = zip(values, values.tolist())
        return [_text(time if isinstance(plain, int) else plain) for time, plain in pairs]
    return [*map(_text, values.tolist())]


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return str(value)
    return "" if _is_gap(value) else protect(str(value))


def _is_gap(value: Any) -> bool:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    is_pandas_gap = type(value).__name__ in ("NAType", "NaTType")  # pandas need not be installed
    return is_pandas_gap or value is None or value is np.ma.masked
