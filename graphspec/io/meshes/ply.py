"""Stanford's PLY. Only the positions and the faces are kept."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..source import FileError
from ..words import numbers_in
from .polygons import Polygons
from .records import Field, Records
from .text import as_lines

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "float": "f4", "double": "f8",
}  # fmt: skip
_SIZED = re.compile(r"u?int(8|16|32|64)|float(16|32|64)")
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n)")


class _Element(NamedTuple):
    name: str
    number: int
    fields: list[Field]


def read(content: bytes) -> Polygons:
    end = _END.search(content)
    if not end or not as_lines(content[:100]).lstrip().lower().startswith(b"ply"):
        raise FileError("it is cut short, or lacks a header from 'ply' to 'end_header'")
    order, elements = _read_header(as_lines(content[: end.start()]).decode("latin-1"))
    # Text is read as if it were binary, with a double for every number.
    data, offset = content, end.end()
    if not order:
        data, offset = numbers_in(as_lines(content[offset:])).tobytes(), 0
    found = {}
    for name, number, fields in elements:
        found[name] = Records(data, offset, number, fields, f"of the element {name!r}"), fields
        offset = found[name][0].end
    if len(data[offset:].rstrip(b"\0\r\n ") if order else data[offset:]):
        raise FileError("more follows than its header claims; correct the counts or the properties")
    if "vertex" not in found:
        raise FileError("its header has no element 'vertex'")
    points, fields = found["vertex"]
    if any(field.length for field in fields if field.name in ("x", "y", "z")):
        raise FileError("a coordinate must be one number, and not a list")
    axes = "xyz" if any(field.name == "z" for field in fields) else "xy"
    vertices = np.zeros((len(points), 3))
    for k, axis in enumerate(axes):
        vertices[:, k] = points.read(axis)[0]
    corners, sizes = _lists(found.get("face"))
    if not len(sizes):
        corners, sizes = _from_strips(*_lists(found.get("tristrips")))
    return Polygons(vertices, corners, sizes)


def _read_header(text: str) -> tuple[str, list[_Element]]:
    """The byte order, which is empty for text, and the elements."""
    order, elements = None, list[_Element]()
    for number, line in enumerate(text.split("\n"), 1):
        match line.lower().split():
            case ["format", layout, *_] if layout in _ORDERS:
                order = _ORDERS[layout]
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(name, int(count), []))
            case ["property", "list", length, item, name] if elements and order is not None:
                types = _type(item, order, number), _type(length, order, number)
                elements[-1].fields.append(Field(name, *types))
            case ["property", item, name] if elements and order is not None:
                elements[-1].fields.append(Field(name, _type(item, order, number)))
            case ["format" | "element" | "property", *_]:
                raise FileError(f"{line[:60]!r} is not valid here", number)
    if order is None:
        raise FileError("its header states no format")
    return order, elements


def _type(name: str, order: Any, line: int) -> np.dtype[Any]:
    if name not in _TYPES and not _SIZED.fullmatch(name):
        raise FileError(f"{name[:60]!r} is not a type of PLY", line)
    return np.dtype(_TYPES.get(name, name)).newbyteorder(order) if order else np.dtype(float)


def _lists(element: tuple[Records, list[Field]] | None) -> tuple[Array, Array]:
    """Of vertices. Exporters spell the property in several ways."""
    records, fields = element or (None, [])
    names = [field.name for field in fields if field.length and field.name.startswith("vertex_ind")]
    if records is None or not names:
        return np.empty(0), np.empty(0, int)
    return records.read(names[0])


def _from_strips(corners: Array, sizes: Array) -> tuple[Array, Array]:
    """Each three corners in a row make a triangle, and −1 begins a new strip."""
    corners = np.insert(corners.astype(float), np.cumsum(sizes) - sizes, -1)
    places = np.arange(len(corners))
    in_strip = places - np.maximum.accumulate(np.where(corners == -1, places, 0))
    last = np.flatnonzero(in_strip >= 3)
    is_turned = 1 - in_strip[last] % 2
    triangles = corners[np.column_stack([last - 2 + is_turned, last - 1 - is_turned, last])]
    return triangles.ravel(), np.full(len(last), 3)


def write(vertices: Floats, faces: Array) -> bytes:
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    records = np.empty(len(faces), [("size", "u1"), ("corners", "<i4", 3)])
    records["size"], records["corners"] = 3, faces
    return header.encode() + vertices.astype("<f8").tobytes() + records.tobytes()
