"""Compiling with Numba: lazily, once, and cached on disk."""

import functools
import gc
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile

from ..threads import COMPILING, uninterrupted

# Numba notices a change only in the file of the function that it compiles.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

# For a kernel's helpers. They allocate nothing, so their arrays need no counts of references.
inlined = numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)


def vector(dtype: Any, writable: bool = False) -> Any:
    """The Numba type of a contiguous 1-D array."""
    return numba.types.Array(dtype, 1, "C", readonly=not writable)


def compile_kernel(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    *variant: Any,
    reorder_sums: bool = False,
) -> Any:
    """`function` compiled for one signature, releasing the GIL."""
    # Each variant gets a cache file of its own. Processes that add variants to a shared one at
    # the same time can leave its index pointing at the wrong code.
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant, _SOURCES)))
    liberties = {"contract", "reassoc"} if reorder_sums else {"contract"}
    options = {"nogil": True, "fastmath": liberties, "error_model": "numpy"}
    with COMPILING:
        return uninterrupted(lambda: _compile(function, arguments, options))


def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    try:
        compiled = numba.njit(cache=True, **options)(function)
        compiled._cache._cache_file.__class__ = _CheckedFiles
        compiled.compile(arguments)
        compiled.disable_compile()
    except (RuntimeError, OSError):  # nowhere to write the cache
        compiled = numba.njit([arguments], **options)(function)
    if compiled.stats.cache_misses:
        gc.collect()  # LLVM's objects take a lock as they die, so not where Ctrl-C can reach them
    return compiled


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's cache files, each ending in a checksum. One that fails it counts as missing.

    Catching errors would not do: garbled machine code can load, and then crash or give wrong sums.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        # A new index numbers its files from 1 again, and the old file 1 may be for another CPU.
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with suppress(OSError), super()._open_for_write(path) as file:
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


def kernel(*arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a function so that its first call compiles it."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = functools.cache(lambda: compile_kernel(function, arguments))
        return functools.wraps(function)(lambda *values: compiled()(*values))

    return decorate
