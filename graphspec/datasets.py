"""The citation graphs of Kipf and Welling's experiments."""

from __future__ import annotations

import collections
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from ._errors import one_of, optional_import
from ._files import PathLike

__all__ = ["Planetoid", "planetoid"]

_SOURCE = (
    "https://raw.githubusercontent.com/tkipf/gcn/39a4089fe72ad9f055ed6fdb9746abdcfebc4d81/gcn/data/"
)
_PARTS = "y", "allx", "ally", "tx", "ty", "graph"
_VALIDATION_NODES = 500


class Planetoid(NamedTuple):
    """A citation graph with its public split.

    Attributes
    ----------
    A : csr_array, shape (n, n)
        The adjacency matrix. It is symmetric and unweighted, with no self-loops.
    X : csr_array, shape (n, features)
        The words of each paper, not normalised.
    y : ndarray, shape (n,)
        The class of each paper, or −1 where it has none.
    train, val, test : ndarray
        The node numbers of each part of the split.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.datasets.Planetoid._fields
    ('A', 'X', 'y', 'train', 'val', 'test')
    """

    A: sp.csr_array
    X: sp.csr_array
    y: NDArray[np.int64]
    train: NDArray[np.int64]
    val: NDArray[np.int64]
    test: NDArray[np.int64]


def planetoid(
    name: str, folder: PathLike | None = None, *, cache: PathLike | None = None
) -> Planetoid:
    """Cora, Citeseer or Pubmed (Sen et al. 2008; Namata et al. 2012), split by Yang et al. 2016.

    Parameters
    ----------
    name : {"cora", "citeseer", "pubmed"}
        Which graph to load.
    folder : path, optional
        Read the original ``ind.*`` files from here. Otherwise they are downloaded from the
        repository of Kipf and Welling's code and checked, which needs the ``data`` extra.
    cache : path, optional
        Where downloads are kept. The default is the user's cache folder.

    Returns
    -------
    Planetoid
        The graph, its features and labels, and the split.

    References
    ----------
    Yang, Cohen and Salakhutdinov (2016). Revisiting semi-supervised learning with graph embeddings.
    arXiv:1603.08861.

    Examples
    --------
    The first call downloads the files.

    >>> import graphspec as gs
    >>> gs.datasets.planetoid("cora").X.shape  # doctest: +SKIP
    (2708, 1433)
    """
    name = name.lower() if isinstance(name, str) else name
    one_of("name", name, ("cora", "citeseer", "pubmed"))
    files = [f"ind.{name}.{part}" for part in (*_PARTS, "test.index")]
    paths = _download(files, cache) if folder is None else [Path(folder, file) for file in files]
    trained, known_x, known_y, test_x, test_y, neighbours = map(_unpickle, paths[:-1])
    test = np.loadtxt(paths[-1], np.int64)
    n = len(neighbours)

    # Rows are stored with the test nodes last. Some of Citeseer's nodes have no row at all.
    nodes = np.concatenate([np.arange(known_x.shape[0]), test])
    stored = sp.vstack([known_x, test_x], format="coo")
    X = sp.csr_array((stored.data, (nodes[stored.row], stored.col)), shape=(n, stored.shape[1]))
    y = np.full(n, -1)
    y[nodes] = np.concatenate([known_y, test_y]).argmax(axis=1)
    edges = np.array(
        [(i, j) for i, others in neighbours.items() for j in others if i != j], np.int32
    )
    A = sp.csr_array((np.ones(len(edges)), edges.T), shape=(n, n))
    train, val = np.split(np.arange(len(trained) + _VALIDATION_NODES), [len(trained)])
    return Planetoid((A + A.T).sign(), X, y, train, val, np.sort(test))


def _download(files: list[str], cache: PathLike | None) -> list[Path]:
    pooch = optional_import("pooch", "data")
    store = pooch.create(pooch.os_cache("graphspec") if cache is None else cache, _SOURCE)
    store.load_registry(Path(__file__).with_name("planetoid.sha256"))
    return [Path(store.fetch(file)) for file in files]


class _ArraysOnly(pickle.Unpickler):
    """A pickle can run any code that it names. These files need six harmless names."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "scipy.sparse.csr.csr_matrix": sp.csr_matrix,
            "collections.defaultdict": collections.defaultdict,
            "__builtin__.list": list,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return allowed[f"{module}.{name}"]


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            content = _ArraysOnly(file, encoding="latin1").load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is not an original Planetoid file: {error}") from None
    if sp.issparse(content):
        content.check_format()
    return content
