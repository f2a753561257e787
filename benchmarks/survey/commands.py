"""The command line beside short scripts, each in a new process. The kernels are on the disk."""

import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd

from ..contests import Contest, compile_bytecode, relative_error
from .jobs import WITH_A_GAP, job
from .scene import CLASSES

READING = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp
edges = pd.read_csv(sys.argv[1], float_precision="round_trip")
codes, ids = pd.factorize(pd.concat([edges.source, edges.target]))
A = sp.csr_array((edges.weight, codes.reshape(2, -1)), shape=(len(ids), len(ids)))
A = A + A.T
degrees = A.sum(axis=1)
"""
INFO = """
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
print(len(ids), A.nnz // 2, A.data.min(), A.data.max(), connected_components(A)[0])
print("lambda_max", eigsh(sp.diags_array(degrees) - A, 1, tol=1e-4)[0][0])
"""
FILTER = """
from scipy.sparse.linalg import cg
x = pd.read_csv(sys.argv[2], index_col=0, float_precision="round_trip").x.loc[ids].to_numpy()
y = cg(sp.diags_array(1 + degrees) - A, x, rtol=1e-7, M=sp.diags_array(1 / (1 + degrees)))[0]
pd.DataFrame({"x": y}, ids).to_csv(sys.stdout)
"""
INTERPOLATE = """
from scipy.sparse.linalg import cg
x = pd.read_csv(sys.argv[2], index_col=0, float_precision="round_trip").x.loc[ids].to_numpy().copy()
gaps = np.isnan(x)
inner = (sp.diags_array(degrees) - A)[gaps][:, gaps]
pull = A[gaps] @ np.nan_to_num(x)
x[gaps] = cg(inner, pull, rtol=1e-8, M=sp.diags_array(1 / degrees[gaps]))[0]
pd.DataFrame({"x": x}, ids).to_csv(sys.stdout)
"""
EIGS = f"""
from scipy.sparse.linalg import eigsh
scale = sp.diags_array(degrees**-0.5)
vectors = eigsh(scale @ A @ scale, {CLASSES}, which="LA", tol=1e-8)[1]
pd.DataFrame(vectors[:, ::-1], ids).to_csv(sys.stdout)
"""
PAGERANK = """
x, change = np.full(len(ids), 1 / len(ids)), 1
while change > 1e-7:
    before, x = x, 0.85 * (A @ (x / degrees)) + 0.15 / len(ids)
    change = abs(x - before).sum()
pd.DataFrame({"x": x}, ids).to_csv(sys.stdout)
"""
NO_SUCH_MODEL = "no few lines fit the same blend of models"


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def graphspec(*arguments):
    compile_bytecode()
    return python("-m", "graphspec", *arguments)


def script(statements, *arguments):
    return {"a script": python("-c", READING + statements, *arguments)}


def values_in(output):
    return pd.read_csv(io.StringIO(output), index_col=0).sort_index().to_numpy()


@job("graphspec info")
def info(scene):
    def error(*outputs):
        return relative_error(*(float(re.search(r"lambda_max +(\S+)", x)[1]) for x in outputs))

    return Contest(graphspec("info", scene.edge_file), script(INFO, scene.edge_file), 1e-3, error)


@job("graphspec filter")
def filtering(scene):
    inputs = scene.edge_file, scene.table("signal.csv", {"x": scene.x})
    return Contest(
        graphspec("filter", *inputs, "--response", "tikhonov:1"),
        script(FILTER, *inputs),
        1e-4,
        lambda *outputs: relative_error(*map(values_in, outputs)),
    )


@job("graphspec interpolate")
def interpolate(scene):
    readings = scene.table("readings.csv", {"x": np.where(scene.known, scene.x, np.nan)})
    return Contest(
        graphspec("interpolate", scene.edge_file, readings),
        script(INTERPOLATE, scene.edge_file, readings),
        1e-4,
        lambda *outputs: relative_error(*map(values_in, outputs)),
    )


@job("graphspec eigs", families=WITH_A_GAP)
def eigs(scene):
    return Contest(
        graphspec("eigs", scene.edge_file, "-k", CLASSES, "--laplacian", "normalized"),
        script(EIGS, scene.edge_file),
        1e-4,
        lambda *outputs: relative_error(*(abs(values_in(output)) for output in outputs)),
    )


@job("graphspec pagerank")
def pagerank(scene):
    return Contest(
        graphspec("pagerank", scene.edge_file, "--undirected"),
        script(PAGERANK, scene.edge_file),
        1e-4,
        lambda *outputs: relative_error(*map(values_in, outputs)),
    )


def learning(command, scene, answers):
    columns = dict(zip("abcd", scene.X.T)) | {"y": np.where(scene.known, answers, None)}
    table = scene.table(f"{command}.csv", columns)
    run = graphspec(command, scene.edge_file, "--features", table, "--label-column", "y")
    return Contest(run, {})


@job("graphspec classify", most_nodes=30_000, no_peer=NO_SUCH_MODEL)
def classify(scene):
    return learning("classify", scene, scene.classes)


@job("graphspec regress", most_nodes=30_000, no_peer=NO_SUCH_MODEL)
def regress(scene):
    return learning("regress", scene, scene.classes + scene.x / 10)
