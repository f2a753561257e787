"""What the text formats of meshes share."""

import codecs
import re
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..columns import SPACE
from ..source import FileError
from ..words import numbers_by_line, word_at
from .polygons import runs

_ROWS_AT_ONCE = 10_000


def as_lines(content: bytes) -> bytes:
    """With plain line breaks. Only names and comments could need an encoding."""
    text = content.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FileError("it is UTF-16 text; save it as UTF-8")
    if text.startswith(b"version https://git-lfs"):
        raise FileError("it is only a pointer of Git LFS; fetch the mesh with git lfs pull")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def without_comments(text: bytes) -> bytes:
    return re.sub(rb"#.*", b"", text)


class Rows(NamedTuple):
    """Lines of numbers."""

    text: bytes
    values: Floats
    starts: Array  # in `values`
    counts: Array
    lines: Array  # in the file

    @classmethod
    def of(cls, text: bytes, lines: Array) -> "Rows":
        values, counts = numbers_by_line(text)
        counts = counts[: len(lines)]
        return cls(text, values, np.cumsum(counts) - counts, counts, lines)

    def some(self, chosen: Array | slice) -> "Rows":
        return Rows(self.text, self.values, *(part[chosen] for part in self[2:]))

    def take(self, sizes: Array | int, skip: int = 0) -> Floats:
        """So many finite numbers from each line, after the first `skip`."""
        wanted = np.broadcast_to(sizes, self.counts.shape)
        short = self.counts < wanted + skip
        if short.any():
            problem = "it has too few numbers, so the file is damaged or cut short"
            raise FileError(problem, self.lines[short.argmax()])
        places = runs(self.starts + skip, wanted)
        values: Floats = self.values[places]
        if not np.isfinite(values).all():
            place = places[np.isfinite(values).argmin()]
            line = self.lines[np.searchsorted(self.starts, place, "right") - 1]
            raise FileError(f"{word_at(self.text, place)!r} is not a finite number", line)
        return values


class Statements:
    """Lines that each begin with a keyword."""

    def __init__(self, text: bytes) -> None:
        text = re.sub(rb"\n[ \t]+", b"\n", b"\n" + text + b"\n")[1:]
        self._data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(self._data == ord("\n")) + 1
        self._lengths = np.diff(ends, prepend=0)
        self._starts = ends - self._lengths

    def following(self, keyword: bytes) -> tuple[bytes, Array]:
        """The rest of each line that begins so, and those lines' numbers."""
        chosen = np.flatnonzero(self._lengths > len(keyword))
        for k, letter in enumerate(keyword):
            chosen = chosen[self._data[self._starts[chosen] + k] == letter]
        chosen = chosen[self._data[self._starts[chosen] + len(keyword)] <= SPACE]
        is_chosen = np.zeros(len(self._starts), bool)
        is_chosen[chosen] = True
        is_kept = is_chosen.repeat(self._lengths)
        for k in range(len(keyword)):
            is_kept[self._starts[chosen] + k] = False
        return self._data[is_kept].tobytes(), chosen + 1


def formatted(pattern: str, rows: Array) -> bytes:
    """A line for each row."""
    parts = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return "".join(pattern * len(part) % tuple(part.ravel().tolist()) for part in parts).encode()
