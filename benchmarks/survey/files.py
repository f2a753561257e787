"""Reading and writing files. Both sides parse floats exactly."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

import graphspec as gs
from graphspec import io

from ..contests import Contest, relative_error, share_that_differs
from .jobs import job

TOWNS = np.array(["York", "Hull", "Leeds", "Bath"], object)


def rows_of(path, ids):
    return pd.read_csv(path, index_col=0, float_precision="round_trip").loc[ids]


@job("io.read_graph")
def read_graph(scene):
    path = scene.edge_file

    def peer():
        edges = pd.read_csv(path, float_precision="round_trip")
        codes, ids = pd.factorize(pd.concat([edges.source, edges.target]))
        half = sp.csr_array((edges.weight, codes.reshape(2, -1)), shape=(len(ids), len(ids)))
        return half + half.T, ids

    def error(ours, theirs):
        A, ids = theirs
        order = ids.get_indexer(ours.ids)
        return relative_error(ours.adjacency, A[order][:, order])

    return Contest(lambda: io.read_graph(path), {"pandas": peer}, 0, error)


@job("io.read_mesh")
def read_mesh(scene):
    (vertices, faces), path = scene.mesh, scene.path("hill.off")
    with path.open("w") as file:
        file.write(f"OFF\n{len(vertices)} {len(faces)} 0\n")
        np.savetxt(file, vertices, "%.9f")
        np.savetxt(file, faces, "3 %d %d %d")

    def peer():
        with path.open() as file:
            next(file)
            count = int(next(file).split()[0])
            return [np.loadtxt(file, max_rows=count), np.loadtxt(file, int, usecols=(1, 2, 3))]

    return Contest(lambda: io.read_mesh(path), {"loadtxt": peer}, 1e-15)


@job("io.write_mesh")
def write_mesh(scene):
    (vertices, faces), ours, theirs = scene.mesh, scene.path("ours.obj"), scene.path("theirs.obj")

    def peer():
        with theirs.open("w") as file:
            np.savetxt(file, vertices, "v" + " %.17g" * vertices.shape[1])
            np.savetxt(file, faces + 1, "f %d %d %d")

    return Contest(
        lambda: io.write_mesh(ours, vertices, faces),
        {"savetxt": peer},
        0,
        lambda *_: abs(io.read_mesh(ours).vertices - io.read_mesh(theirs).vertices).max(),
    )


@job("io.read_table")
def read_table(scene):
    path, ids = scene.table("numbers.csv", dict(zip("abcd", scene.X.T))), scene.ids
    peers = {"pandas": lambda: rows_of(path, ids).to_numpy()}
    return Contest(lambda: io.read_table(path, ids).values, peers, 0)


@job("io.read_frame")
def read_frame(scene):
    ages = np.where(scene.known, np.nan, scene.x.round(2))
    columns = {"age": ages, "height": scene.X[:, 0], "town": TOWNS[scene.classes]}
    path, ids = scene.table("mixed.csv", columns), scene.ids
    return Contest(
        lambda: io.read_frame(path, ids),
        {"pandas": lambda: rows_of(path, ids)},
        0,
        lambda ours, theirs: share_that_differs(ours.fillna(0).values, theirs.fillna(0).values),
    )


@job("io.read_labels")
def read_labels(scene):
    path, ids = scene.table("towns.csv", {"town": TOWNS[scene.classes]}), scene.ids
    peers = {"pandas": lambda: rows_of(path, ids).town.to_numpy()}
    return Contest(lambda: io.read_labels(path, ids), peers, 0, share_that_differs)


@job("io.write_table")
def write_table(scene):
    columns = {"a": scene.x, "b": scene.X[:, 0], "town": TOWNS[scene.classes]}
    ours, theirs = scene.path("ours.csv"), scene.path("theirs.csv")
    return Contest(
        lambda: io.write_table(ours, scene.ids, columns),
        {"pandas": lambda: pd.DataFrame(columns, pd.Index(scene.ids, name="node")).to_csv(theirs)},
        0,
        lambda *_: ours.read_text() != theirs.read_text(),
    )


@job("save")
def save(scene):
    basis, ours, theirs = scene.basis, scene.path("ours.npz"), scene.path("theirs.npz")
    return Contest(
        lambda: gs.save(ours, basis),
        {"numpy.savez": lambda: np.savez(theirs, values=basis.values, vectors=basis.vectors)},
        0,
        lambda *_: abs(gs.load(ours).vectors - np.load(theirs)["vectors"]).max(),
    )


@job("load")
def load(scene):
    basis, ours, theirs = scene.basis, scene.path("ours.npz"), scene.path("theirs.npz")
    gs.save(ours, basis)
    np.savez(theirs, values=basis.values, vectors=basis.vectors)
    peers = {"numpy.load": lambda: dict(np.load(theirs))["vectors"]}
    return Contest(lambda: gs.load(ours).vectors, peers, 0)
