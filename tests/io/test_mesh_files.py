import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data

igl = pytest.importorskip("igl")

TEXTURED = """v 0 0 0
v 9 9 9
v 1 0 0
v 1 1 0
v 0 1 0
vt 0 0
vt 1 1
usemtl one
f 1/1 3/2 4/1 5/1
usemtl two
f -5/2 -3/1 -1/1
"""


@pytest.mark.parametrize("ending", ["obj", "off", "ply", "stl"])
def test_each_format_gives_the_same_surface(tmp_path, ending):
    vertices, faces = data.sphere(1)
    igl.write_triangle_mesh(str(path := tmp_path / f"ball.{ending}"), vertices, faces)
    (packed := tmp_path / f"é.{ending}.gz").write_bytes(gzip.compress(path.read_bytes()))
    mesh = gs.io.read_mesh(packed)
    assert len(mesh.vertices) == len(vertices)
    assert_allclose(mesh.vertices[mesh.faces], vertices[faces], atol=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_textures_and_polygons_leave_the_vertices_as_they_are(tmp_path, encoding):
    (path := tmp_path / "a.obj").write_text(TEXTURED, encoding, newline="\r\n")
    vertices, faces = gs.io.read_mesh(path)
    assert np.array_equal(vertices[:, 0], [0, 9, 1, 1, 0])
    assert faces.tolist() == [[0, 2, 3], [0, 3, 4], [0, 2, 4]]


@pytest.mark.parametrize("text", ["", "v 0 0 0\nf 1 2 3\n", "v 0,5 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3"])
def test_a_damaged_file_is_named(tmp_path, text):
    (path := tmp_path / "a.obj").write_text(text)
    with pytest.raises(ValueError, match=r"a\.obj"):
        gs.io.read_mesh(path)
