"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def require_writable(path: PathLike) -> None:
    folder = Path(path).resolve().parent
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot write {path}: it is a folder; name a file")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK) or (os.path.exists(path) and not os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: it or its folder is read-only")


def require_not_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    if os.path.isfile(path) and any(
        os.path.exists(p) and os.path.samefile(p, path) for p in inputs
    ):
        raise ValueError(f"{path} is also an input, and would be lost; choose another name")


@contextmanager
def naming(name: PathLike) -> Iterator[None]:
    """A failed write names no file, or only a draft that the user has never heard of."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(name)) from None


@contextmanager
def atomic_writer(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is not replaced
        with naming(path), open(path, "wb") as stream:
            yield stream
        return
    require_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with naming(path), open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with naming(path):
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
