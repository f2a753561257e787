"""Model files: one .npz of plain arrays, with a JSON header and no pickle."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _archive
from .._backend import Array
from .._files import PathLike

FORMAT = "graphspec model"
VERSION = 3
Arrays = dict[str, Array]
T = TypeVar("T")


class Contents(NamedTuple):
    header: dict[str, Any]
    arrays: Arrays  # with the parameters


def contents(header: dict[str, Any], arrays: Arrays, params: Arrays) -> Contents:
    """As if they came from a file."""
    text = json.dumps({"format": FORMAT, "version": VERSION} | header)
    arrays = arrays | nest({"params": params})
    return Contents(json.loads(text), {name: np.asarray(value) for name, value in arrays.items()})


def write(path: PathLike, what: Contents) -> None:
    _archive.write(path, json.dumps(what.header), what.arrays)


def read(path: PathLike, restore: Callable[[Contents], T]) -> T:
    with _archive.reading(path, "a graphspec model") as (header, archive):
        if header["format"] != FORMAT:
            raise ValueError("wrong format")
        _archive.require_known(header, VERSION)
        return restore(Contents(header, dict(archive)))


def nest(tables: dict[Any, Arrays]) -> Arrays:
    """Several tables as one, with names such as "table/array"."""
    return {f"{k}/{name}": value for k, table in tables.items() for name, value in table.items()}


def part(arrays: Arrays, key: Any) -> Arrays:
    """One of the tables that `nest` was given."""
    prefix = f"{key}/"
    return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}


def copy_params(source: dict[str, Array], target: dict[str, Array], xp: Any) -> None:
    given = {name: value.shape for name, value in source.items()}
    needed = {name: value.shape for name, value in target.items()}
    if given != needed:
        raise ValueError(f"the parameters have shapes {given}, but the network needs {needed}")
    for name, value in target.items():
        value[...] = xp.asarray(source[name])
