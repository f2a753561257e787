"""The container of every saved file: one .npz of plain arrays, with a JSON header and no pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._errors import Refusal
from ._files import PathLike, atomic_writer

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


class _Newer(Exception):
    pass


def write(path: PathLike, header: str, arrays: Mapping[str, Any]) -> None:
    with atomic_writer(path) as file:
        np.savez(file, header=np.array(header), **arrays)


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    """The header and the arrays. Any inconsistency that the block meets is damage."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                yield json.loads(str(archive["header"])), archive
        except _Newer as newer:
            raise ValueError(f"{path} {newer}") from None
        except Refusal:  # the file is sound, and this machine cannot use it
            raise
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged or cut short, or is not {what} ({error})"
            ) from None


def require_known(header: dict[str, Any], newest: int) -> None:
    if header["version"] > newest:
        raise _Newer(
            f"has format version {header['version']}, and this graphspec reads up to {newest}; "
            "upgrade graphspec to open it"
        )
