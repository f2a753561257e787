"""STL, which lists each triangle's positions and has no list of vertices."""

from typing import Any

import numpy as np

from ..._backend import Array, Floats
from ..columns import codes_of
from ..source import FileError
from .polygons import Polygons
from .text import Rows, Statements, as_lines

_HEAD = 84  # bytes of a title and a count
_RECORD = 50


def _record(order: str) -> np.dtype[Any]:
    return np.dtype([("normal", f"{order}f4", 3), ("corners", f"{order}f4", 9), ("spare", "u2")])


def read(content: bytes) -> Polygons:
    # A binary file's title may begin with "solid" too, but its count has a byte that no text has.
    is_binary = min(content[_HEAD - 4 : _HEAD], default=255) < ord("\t")
    is_text = not is_binary or content.startswith((b"\xff\xfe", b"\xfe\xff"))
    points, sizes = _read_text(as_lines(content).lower()) if is_text else _read_binary(content)
    if not len(points):
        raise FileError("it has no triangles, so it is empty or cut short")
    # Equal positions become one vertex, in the order of their appearance. Adding 0 turns −0 into 0.
    keys = np.zeros((len(points), 4 if points.itemsize == 4 else 3), points.dtype)
    keys[:, :3] = points + 0
    corners = codes_of(keys.view(f"S{keys[0].nbytes}").ravel(), len(points) // 5)
    last = np.empty(corners.max() + 1, np.int64)
    last[corners] = np.arange(len(corners))
    return Polygons(points.take(last, axis=0).astype(float), corners, sizes)


def _read_binary(content: bytes) -> tuple[Array, Array]:
    found = max(0, len(content) - _HEAD) // _RECORD
    little, big = (int.from_bytes(content[_HEAD - 4 : _HEAD], end) for end in ("little", "big"))
    if 0 < little < found and not any(content[_HEAD + _RECORD * little :]):  # padding
        found = little
    # A program that writes to a pipe cannot go back to fill in the count.
    if found not in (little, big) and little:
        fault = "it is cut short" if found < little else "its count is wrong"
        raise FileError(f"its header claims {little:,} triangles, but {found:,} follow; {fault}")
    order = "<" if little in (found, 0) else ">"
    records = np.frombuffer(content, _record(order), found, min(_HEAD, len(content)))
    return records["corners"].astype(np.float32).reshape(-1, 3), np.full(found, 3)


def _read_text(text: bytes) -> tuple[Array, Array]:
    if text.rfind(b"endsolid") <= text.rfind(b"endloop"):
        raise FileError("it is cut short or is no STL file, since it does not end with 'endsolid'")
    statements = Statements(text)
    rows = Rows.of(*statements.following(b"vertex"))
    sizes = np.diff(np.searchsorted(rows.lines, statements.following(b"endloop")[1]), prepend=0)
    if sizes.sum() < len(rows.lines) or (sizes < 3).any():
        raise FileError("each facet needs three lines 'vertex' and then a line 'endloop'")
    return rows.take(3).reshape(-1, 3), sizes


def write(vertices: Floats, faces: Array) -> bytes:
    if np.abs(vertices).max() > np.finfo(np.float32).max:
        raise ValueError("STL holds single precision, which these vertices exceed; write PLY")
    a, b, c = corners = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    records = np.zeros(len(faces), _record("<"))
    records["normal"] = normals / np.where(lengths > 0, lengths, 1)
    records["corners"] = np.hstack(corners)
    return b"graphspec".ljust(_HEAD - 4) + len(faces).to_bytes(4, "little") + records.tobytes()
