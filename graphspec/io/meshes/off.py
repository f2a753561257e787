"""Geomview's OFF. Normals, colours and texture coordinates are left out."""

import re

import numpy as np

from ..._backend import Array, Floats
from ..source import FileError
from .polygons import Polygons
from .records import Field, Records
from .text import Rows, as_lines, formatted, without_comments

_BINARY = re.compile(rb"(ST)?(C)?(N)?OFF BINARY.*\n")
_HEADER = re.compile(rb"\s*+(?:(?:ST)?[CN]{0,2}OFF)?\s*+(\d{1,18})\s+(\d{1,18})(?:[ \t]+(\d+))?\s")


def read(content: bytes) -> Polygons:
    if found := _BINARY.match(content):
        return _read_binary(content, found)
    text = without_comments(as_lines(content))
    header = _HEADER.match(text)
    if not header:
        raise FileError(
            "it must begin with OFF and the counts of vertices and faces, or is cut short"
        )
    n, m = int(header[1]), int(header[2])
    above, body = text[: header.end()].count(b"\n"), text[header.end() :]
    rows = Rows.of(body, above + 1 + np.arange(body.count(b"\n") + 1))
    rows = rows.some(rows.counts > 0)
    claim = f"its header claims {n:,} vertices and {m:,} faces"
    if len(rows.lines) < n + m:
        raise FileError(f"{claim}, but only {len(rows.lines):,} lines follow; it is cut short")
    vertices = rows.some(slice(n)).take(3).reshape(-1, 3)
    faces = rows.some(slice(n, n + m))
    sizes = faces.take(1)
    if (wrong := (sizes < 0) | (sizes % 1 != 0)).any():
        raise FileError("a face must begin with its number of corners", faces.lines[wrong.argmax()])
    if (sizes < faces.counts).all():  # each face has a line of its own, with any colour at its end
        sizes = sizes.astype(np.int64)
        corners = faces.take(sizes, skip=1)
        has_more = (rows.counts[n + m :] > 3).any()  # some files go on to list their edges
    else:
        numbers, double = rows.values[faces.starts[0] :].tobytes(), np.dtype(float)
        records = Records(numbers, 0, m, [Field("corners", double, double)], "faces")
        corners, sizes = records.read("corners")
        has_more = records.end < len(numbers)
    if has_more:
        raise FileError(f"{claim}, but more follow, or a face is damaged")
    return Polygons(vertices, corners, sizes)


def _read_binary(content: bytes, header: re.Match[bytes]) -> Polygons:
    """Geomview's files are big-endian. Those who write the other order leave out faces' colours."""
    start = header.end() + 12
    counts = content[header.end() : start].ljust(12, b"\xff")
    order = min("><", key=lambda order: np.frombuffer(counts, f"{order}u4")[:2].max())
    whole, real = np.dtype(f"{order}u4"), np.dtype(f"{order}f4")
    n, m, _ = np.frombuffer(counts, whole).tolist()
    others = sum(size for size, mark in zip((2, 4, 3), header.groups()) if mark)
    fields = [Field(name, real) for name in "xyz" + "-" * others]
    points = Records(content, start, n, fields, "vertices")
    fields = [Field("corners", whole, whole)]
    if order == ">":
        fields.append(Field("colour", real, whole))
    faces = Records(content, points.end, m, fields, "faces")
    vertices = np.column_stack([points.read(axis)[0] for axis in "xyz"]).astype(float)
    return Polygons(vertices, *faces.read("corners"))


def write(vertices: Floats, faces: Array) -> bytes:
    header = f"OFF\n{len(vertices)} {len(faces)} 0\n".encode()
    return header + formatted("%r %r %r\n", vertices) + formatted("3 %d %d %d\n", faces)
