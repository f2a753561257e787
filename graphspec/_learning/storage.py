"""Model files: one .npz of plain arrays, with a JSON header and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._backend import Array
from .._files import PathLike, atomic_writer

FORMAT = "graphspec model"
VERSION = 3
# What a damaged archive raises, or a header that does not fit its arrays.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    NotImplementedError,
    LookupError,
    TypeError,
    ValueError,
)
Arrays = dict[str, Array]
T = TypeVar("T")


def write(path: PathLike, header: dict[str, Any], arrays: Arrays, params: Arrays) -> None:
    arrays = arrays | nest({"params": params})
    text = json.dumps({"format": FORMAT, "version": VERSION} | header)
    with atomic_writer(path) as file:
        np.savez(file, header=np.array(text), **arrays)


def read(path: PathLike, restore: Callable[[dict[str, Any], Arrays, Arrays], T]) -> T:
    """What `restore(header, arrays, params)` makes of a file. Any inconsistency is damage."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                header = json.loads(str(archive["header"]))
                if header["format"] != FORMAT:
                    raise ValueError("wrong format")
                if header["version"] <= VERSION:
                    arrays = dict(archive)
                    return restore(header, arrays, part(arrays, "params"))
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a graphspec model ({error})") from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this graphspec reads up to {VERSION}; "
        "upgrade graphspec to open it"
    )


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
