"""Wavefront OBJ. Textures, normals, groups, lines and curves are left out."""

import re

import numpy as np

from ..._backend import Array, Floats
from ..source import FileError
from .polygons import Polygons
from .text import Rows, Statements, as_lines, formatted, without_comments


def read(content: bytes) -> Polygons:
    text = without_comments(as_lines(content))
    if b"\\" in text:  # it continues a line of numbers, and elsewhere may end a folder's name
        text = re.sub(rb"(?<=[\d\s/])\\[ \t]*\n", b" ", re.sub(rb"mtllib.*", b"", text))
    statements = Statements(text)
    points = Rows.of(*statements.following(b"v"))
    dimensions = 2 if points.counts.max(initial=0) == 2 else 3
    vertices = np.pad(
        points.take(dimensions).reshape(-1, dimensions), [(0, 0), (0, 3 - dimensions)]
    )

    listed, lines = statements.following(b"f")
    faces = Rows.of(re.sub(rb"/\S*", b"", listed), lines)
    if len(lines) and faces.counts[-1] < 3 and not text.endswith(b"\n"):
        raise FileError("the last face is cut short", lines[-1])
    corners = faces.take(faces.counts)
    # They count from 1, or backwards from the last vertex so far.
    so_far = np.searchsorted(points.lines, lines).repeat(faces.counts)
    return Polygons(vertices, np.where(corners < 0, corners + so_far, corners - 1), faces.counts)


def write(vertices: Floats, faces: Array) -> bytes:
    return formatted("v %r %r %r\n", vertices) + formatted("f %d %d %d\n", faces + 1)
