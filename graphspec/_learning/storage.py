"""Model files: one .npz of plain arrays, with a JSON header and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._backend import Array
from .._files import PathLike, atomic_writer

FORMAT, VERSION = "graphspec model", 2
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
        except (
            zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError,
            LookupError, TypeError, ValueError,
        ) as error:  # fmt: skip
            raise ValueError(f"{path} is damaged, or is not a graphspec model ({error})") from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this graphspec reads up to {VERSION}; "
        "upgrade graphspec to open it"
    )


def nest(tables: dict[Any, Arrays]) -> Arrays:
    return {f"{k}/{name}": value for k, table in tables.items() for name, value in table.items()}


def part(arrays: Arrays, key: Any) -> Arrays:
    """One of the tables that `nest` was given."""
    prefix = f"{key}/"
    return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}


def copy_params(source: dict[str, Array], target: dict[str, Array], xp: Any) -> None:
    shapes = [{name: value.shape for name, value in table.items()} for table in (source, target)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"the parameters have shapes {shapes[0]}, but the network needs {shapes[1]}"
        )
    for name, value in target.items():
        value[...] = xp.asarray(source[name])
