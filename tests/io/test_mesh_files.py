import csv
import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data

from ..oracles import ROOT

pytest.importorskip("pandas")
pytest.importorskip("mapbox_earcut")

FILES = ROOT / "tests" / "io" / "meshes"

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
    gs.io.write_mesh(path := tmp_path / f"ball.{ending}", vertices, faces)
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


def normals_of(vertices, faces):
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a) / 2


@pytest.mark.parametrize(
    "row",
    [*csv.DictReader((FILES / "expected.csv").read_text().splitlines())],
    ids=lambda r: r["file"],
)
def test_files_as_exporters_write_them(row):
    if not row["area"]:
        with pytest.raises(ValueError, match="cut short"):
            gs.io.read_mesh(FILES / row["file"])
        return
    vertices, faces = gs.io.read_mesh(FILES / row["file"])
    assert (len(vertices), len(faces)) == (int(row["vertices"]), int(row["triangles"]))
    assert_allclose(np.linalg.norm(normals_of(vertices, faces), axis=1).sum(), float(row["area"]))


@pytest.mark.parametrize("ending", ["obj", "off", "ply", "stl"])
def test_another_library_reads_what_we_write(tmp_path, ending):
    trimesh, (vertices, faces) = pytest.importorskip("trimesh"), data.sphere(1)
    gs.io.write_mesh(path := tmp_path / f"ball.{ending}", vertices, faces)
    found = trimesh.load(path, process=False).triangles
    assert_allclose(found, vertices[faces], rtol=0, atol=1e-7 if ending == "stl" else 0)


def polygons(rng):
    """Star-shaped outlines in the plane z = x, on numbers that single precision holds."""
    rings = []
    for size in rng.integers(3, rng.choice([4, 5, 12]), rng.integers(1, 6)):
        angles = 2 * np.pi * (np.arange(size) + rng.uniform(0, 0.4, size)) / size
        x, y = rng.uniform(0.3, 1, size) * [np.cos(angles), np.sin(angles)]
        rings.append(np.round(np.c_[x, y, x] * 1024) / 1024 + 3 * len(rings))
    points = np.concatenate([*rings, [[9, 9, 9]]])
    order = rng.permutation(len(points))
    cuts = np.cumsum([*map(len, rings)])
    return points[np.argsort(order)], [face.tolist() for face in np.split(order, cuts)[:-1]]


def words(numbers):
    return " ".join(map(str, numbers))


def as_obj(vertices, faces, rng):
    style = rng.choice(["{}", "{}/1", "{}//2", "{}/1/2"])
    first = rng.choice([1, -len(vertices)])
    lines = [
        "# caf\xe9",
        "o v",
        "mtllib C:\\2\\",
        *(f" v\t{words(v)} 0.5 1 0 # red" for v in vertices),
        "vt 0 1",
    ]
    lines += ["f " + " \\\n".join(style.format(k + first) for k in face) for face in faces]
    return "\n".join(lines).replace("\n", rng.choice(["\n", "\r\n", "\r"])).encode("latin-1")


def as_off(vertices, faces, rng):
    head = rng.choice(["OFF\n", "COFF ", "OFF", "", "# note\nNOFF\n\n"])
    lines = [f"{head}{len(vertices)} {len(faces)} 0", *(f"{words(v)} 1 1 1" for v in vertices)]
    style = rng.choice(["{} {} 255 0 0", "{}\n{}"])
    return "\n".join(lines + [style.format(len(f), words(f)) for f in faces]).encode()


def as_binary_off(vertices, faces, rng):
    order = rng.choice([*"<>"])
    records = [[len(face), *face] + [0] * (order == ">") for face in faces]
    parts = [len(vertices), len(faces), 0], vertices, np.concatenate(records)
    kinds = "i4", "f4", "i4"
    return b"OFF BINARY\n" + b"".join(
        np.array(p, order + k).tobytes() for p, k in zip(parts, kinds)
    )


def as_ply(vertices, faces, rng):
    layout, order = [("ascii", ""), ("binary_little_endian", "<"), ("binary_big_endian", ">")][
        rng.integers(3)
    ]
    real, r = [("float", "f"), ("float64", "d")][rng.integers(2)]
    whole, w = [("uchar", "B"), ("short", "h"), ("uint32", "I")][rng.integers(3)]

    def record(codes, *numbers):
        return struct.pack(order + codes, *numbers) if order else f"{words(numbers)}\n".encode()

    points = f"element vertex {len(vertices)}\nproperty uchar red\n"
    points += "".join(f"property {real} {axis}\n" for axis in "zxy")
    lists = f"element face {len(faces)}\nproperty list {whole} float texcoord\n"
    lists += f"property list {whole} {whole} vertex_index\nproperty int flags\n"
    elements = [
        (points, [record("B" + 3 * r, 10, z, x, y) for x, y, z in vertices]),
        (lists, [record(f"{w}f{len(f) + 1}{w}i", 1, 0.5, len(f), *f, -1) for f in faces]),
        ("element camera 1\nproperty double zoom\n", [record("d", 2)]),
    ]
    heads, bodies = zip(*(elements[k] for k in rng.permutation(3)))
    header = f"ply\nformat {layout} 1.0\ncomment end_header\n{''.join(heads)}end_header\n"
    return header.encode() + b"".join(map(b"".join, bodies))


def as_stl(vertices, faces, rng):
    order = rng.choice(["", "<", ">"])
    if order:
        records = [struct.pack(f"{order}12fH", 0, 0, 0, *vertices[f].ravel(), 0) for f in faces]
        return b"solid".ljust(80) + struct.pack(f"{order}I", len(faces)) + b"".join(records)
    loops = ("".join(f"  vertex {words(v)}\n" for v in vertices[face]) for face in faces)
    facets = "".join(
        f"facet normal 0 0 0\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops
    )
    return rng.choice([str.upper, str.lower])(f"solid vertex\n{facets}endsolid\n").encode()


WRITERS = [as_obj, as_off, as_binary_off, as_ply, as_stl]


def sample(writer, seed, folder):
    rng = np.random.default_rng(seed)
    vertices, faces = polygons(rng)
    faces = [face[:3] for face in faces] if writer is as_stl else faces
    (path := folder / f"mesh.{writer.__name__[-3:]}").write_bytes(writer(vertices, faces, rng))
    return path, vertices, faces


@pytest.mark.parametrize("writer", WRITERS)
def test_every_layout_comes_back(tmp_path, writer):
    for seed in range(60):
        path, vertices, faces = sample(writer, seed, tmp_path)
        mesh = gs.io.read_mesh(path)
        if writer is as_stl:
            assert np.array_equal(mesh.vertices[mesh.faces], vertices[faces])
            continue
        assert np.array_equal(mesh.vertices, vertices)
        cuts = np.cumsum([len(face) - 2 for face in faces])
        for face, pieces in zip(faces, np.split(mesh.faces, cuts)):
            x, y, _ = vertices[face].T
            areas = normals_of(vertices, pieces)[:, 2]
            assert {*pieces.ravel()} == {*face}
            assert areas.min() >= 0
            assert_allclose(areas.sum(), (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_damaged_file_gives_a_mesh_or_an_error(tmp_path, writer):
    rng, refusals = np.random.default_rng(0), 0
    tracemalloc.start()
    for seed in range(300):
        path = sample(writer, seed, tmp_path)[0]
        content = bytearray(path.read_bytes())
        place = rng.integers(len(content))
        if seed % 3 == 0:
            del content[place:]
        elif seed % 3 == 1:
            content[place : place + 1] = rng.choice(
                [b"999999999", b"-", b"e300", b"\xff\xff", b"\n"]
            )
        else:
            for place in rng.integers(len(content), size=3):
                content[place] = rng.integers(256)
        path.write_bytes(content)
        try:
            vertices, faces = gs.io.read_mesh(path)
        except ValueError as error:
            refusals += 1
            assert path.name in str(error)  # noqa: PT017
        else:
            assert np.isfinite(vertices[faces]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refusals > 100
    assert peak < 2e7


@pytest.mark.parametrize("writer", [as_binary_off, as_ply, as_stl])
def test_a_file_with_counts_says_that_it_is_cut_short(tmp_path, writer):
    for seed in range(6):
        path = sample(writer, seed, tmp_path)[0]
        whole = path.read_bytes()
        for size in range(12, len(whole) - 10, 7):
            path.write_bytes(whole[:size])
            with pytest.raises(ValueError, match="cut short"):
                gs.io.read_mesh(path)


def test_corners_in_line_stay_in_a_concave_polygon(tmp_path):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 1.5), (0, 1), (0, 0), (1, 0), (2, 0)]
    text = "".join(f"v {x} {y} 0\n" for x, y in outline) + f"f {words(range(1, 10))}\n"
    (path := tmp_path / "a.obj").write_text(text)
    vertices, faces = gs.io.read_mesh(path)
    assert (len(faces), len(np.unique(faces))) == (7, 9)
    assert_allclose(abs(normals_of(vertices, faces)).sum(), 3)


def test_points_alone_and_strips(tmp_path):
    head = "ply\nformat ascii 1.0\nelement vertex 4\n"
    head += "".join(f"property float {axis}\n" for axis in "xyz")
    points = "end_header\n0 0 0\n1 0 0\n0 1 0\n1 1 0\n"
    (path := tmp_path / "a.ply").write_text(head + points)
    with pytest.raises(ValueError, match=r"graphs\.knn"):
        gs.io.read_mesh(path)
    strips = "element tristrips 1\nproperty list int int vertex_indices\n"
    path.write_text(f"{head}{strips}{points}8 0 1 2 3 -1 3 2 1\n")
    assert gs.io.read_mesh(path).faces.tolist() == [[0, 1, 2], [2, 1, 3], [3, 2, 1]]
