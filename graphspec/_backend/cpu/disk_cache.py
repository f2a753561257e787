"""Keeping compiled kernels on disk, so that a stale or damaged one is never run.

This is the only module that touches Numba's private cache classes. It imports none of them, and
whatever it raises costs its caller the cache and nothing else.
"""

import functools
import io
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

from ..._progress import say_once

# A relative import at the top of a file: its dots, its module and its names. Every new process
# reads these, and a pattern is far quicker than a parser.
_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NOTICE = "graphspec is compiling kernels for this machine. Each is compiled only once."
_LOADED_AT = time.time()


def compile_cached(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Load a kernel from the disk, or else compile and save it. Raises if there can be no cache."""
    # Numba notices a change only in the function's own file, but it names its files by this.
    function.__qualname__ += f"_{fingerprint(Path(function.__code__.co_filename))}"
    dispatcher = numba.njit(cache=True, **options)(function)
    files = _CheckedFiles(dispatcher._cache._cache_file)
    dispatcher._cache._cache_file = files
    dispatcher.compile(arguments)
    if not files.was_asked:
        raise RuntimeError("Numba went round the checks on its cache")
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def fingerprint(file: Path) -> int:
    """A checksum of all the code and constants that a kernel in this file can have inlined."""
    files = sorted(sources(file))
    if any(_LOADED_AT < source.stat().st_mtime <= time.time() for source in files):
        raise RuntimeError("a file was edited, so it may not hold the code that is running")
    return zlib.crc32(b"".join(source.read_bytes() for source in files))


def sources(file: Path) -> set[Path]:
    """A file, those of its package that it imports, those that they import, and so on."""
    found, pending = set(), [file]
    while pending:
        source = pending.pop()
        if source not in found:
            found.add(source)
            pending.extend(_imported_by(source))
    return found


@functools.cache
def _imported_by(file: Path) -> set[Path]:
    found = set()
    for dots, module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        origin = file.parents[len(dots) - 1].joinpath(*module.split("."))
        if not origin.is_dir():
            found.add(origin.with_suffix(".py"))
            continue
        for name in re.findall(r"\w+", names):
            homes = origin / f"{name}.py", origin / name / "__init__.py", origin / "__init__.py"
            found.add(next(home for home in homes if home.is_file()))
    return found


class _CheckedFiles:
    """Numba's index and data files, each ending in a checksum. One that fails it counts as missing.

    Catching errors would not do: garbled machine code can load, and then crash or give wrong sums.
    Nor would a subclass, which would inherit an unchecked method if Numba renamed one.
    """

    def __init__(self, files: Any) -> None:
        self.was_asked = False
        self._files = files
        self._unchecked_index = files._load_index
        self._unsealed_writer = files._open_for_write
        files._load_index = self._index
        files._open_for_write = self._writer

    def load(self, key: Any) -> Any:
        self.was_asked = True
        data = self._intact_data(key)
        if data is None:
            say_once(_NOTICE)
        return data

    def _intact_data(self, key: Any) -> Any:
        name = self._index().get(key)
        if name is None or not _is_intact(self._files._data_path(name)):
            return None
        # A new index numbers its files from 1 again, and the old file 1 may be for another CPU.
        saved_key, data = self._files._load_data(name)
        return data if saved_key == key else None

    def save(self, key: Any, data: Any) -> None:
        with suppress(Exception):  # the kernel is compiled by now, and need not be lost
            self._files.save(key, (key, data))

    def _index(self) -> Any:
        return self._unchecked_index() if _is_intact(self._files._index_path) else {}

    @contextmanager
    def _writer(self, path: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with self._unsealed_writer(path) as file:
            file.write(_sealed(content.getvalue(), path))


def _sealed(content: bytes, path: str) -> bytes:
    """With four bytes of checksum at the end, where unpickling does not look."""
    origin = zlib.crc32(f"{Path(path).name} {numba.__version__}".encode())
    return content + zlib.crc32(content, origin).to_bytes(4)


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content == _sealed(content[:-4], path)
