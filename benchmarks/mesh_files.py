"""Reading meshes, beside trimesh: python -m benchmarks.mesh_files [triangles]"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

import graphspec as gs

LAYOUTS = {
    "binary.ply": {"file_type": "ply"},
    "binary.stl": {"file_type": "stl"},
    "text.obj": {"file_type": "obj"},
    "with normals.obj": {"file_type": "obj", "include_normals": True},
    "text.off": {"file_type": "off"},
    "text.ply": {"file_type": "ply", "encoding": "ascii"},
    "text.stl": {"file_type": "stl_ascii"},
}


def seconds(function, *arguments, **options):
    return min(timeit.repeat(lambda: function(*arguments, **options), number=1, repeat=3))


def main(triangles=1_000_000):
    points = np.random.default_rng(0).standard_normal((triangles // 2 + 2, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    mesh = trimesh.Trimesh(points, ConvexHull(points).simplices, process=False)
    with tempfile.TemporaryDirectory() as folder:
        for name, options in LAYOUTS.items():
            mesh.export(path := Path(folder, name), **options)
            # Only STL's vertices must be merged.
            theirs = seconds(trimesh.load, path, process=name.endswith("stl"))
            ours = seconds(gs.io.read_mesh, path)
            print(f"{name:<18}{ours:9.4f} s   trimesh {theirs:9.4f} s   {theirs / ours:5.2f} times")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
