"""`save` and `load`. A file is a .npz of plain arrays, with a JSON header that refers to them."""

from __future__ import annotations

import importlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _archive, _migration, _stored
from ._backend import Array, choose_backend
from ._files import PathLike
from ._stored import Storable

if TYPE_CHECKING:
    from ._learning import Estimator
    from ._operators.linear_map import LinearMap
    from ._spectrum import Eigenbasis

FORMAT = "graphspec"
CLASSES = "Operator", "Filter", "Eigenbasis"


def save(path: PathLike, thing: LinearMap | Eigenbasis | Estimator) -> None:
    """Write an operator, a filter, an eigenbasis or a fitted model to one .npz file.

    The file appears whole or not at all. It holds no pickle, and every later release opens it. A
    filter is saved by its fitted form, so its response may be any function.

    Parameters
    ----------
    path : str or Path
        Where to write. No ending is added.
    thing : Operator, Filter, Eigenbasis or model
        What to save, with the names of its nodes. Those must be text, numbers or tuples of them.

    Examples
    --------
    >>> import tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gs.save(f"{folder}/basis.npz", gs.eigenbasis(gs.laplacian(gs.graphs.path(9)), 4))
    ...     gs.load(f"{folder}/basis.npz")
    <Eigenbasis: 4 of 9 pairs>
    """
    if isinstance(thing, Storable):
        writer = _Writer()
        writer.refer_to(thing)
        header = f'{{"format": "{FORMAT}", "version": {_stored.VERSION}, "things": [%s]}}'
        _archive.write(path, header % ", ".join(writer.things), writer.arrays)
    elif isinstance(thing, _learning().Estimator):
        thing.save(path)
    else:
        raise TypeError(
            "gs.save(path, thing) takes an operator, a filter, an eigenbasis or a fitted model, "
            f"not {type(thing).__name__}"
        )


def load(path: PathLike, device: str | None = None) -> LinearMap | Eigenbasis | Estimator | Any:
    """Open what `save` wrote, or a pickle of operators, filters or bases from graphspec 0.1 or 0.2.

    It runs no code from the file. Of an old pickle, it admits only the names that such files hold.

    Parameters
    ----------
    path : str or Path
        The file. An old pickle may hold lists, tuples and dictionaries, and NumPy arrays too.
    device : {"cpu", "cuda"}, optional
        Where the thing is to compute, wherever it was made. The default is the CPU.

    Returns
    -------
    Operator, Filter, Eigenbasis or model
        It gives the results that it gave before, to within its tolerance.

    Raises
    ------
    ValueError
        If the file is damaged, is from a newer release, or holds anything else.

    Examples
    --------
    >>> import tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gs.save(f"{folder}/L.npz", gs.laplacian(gs.graphs.path(3)))
    ...     gs.load(f"{folder}/L.npz")
    <Operator: combinatorial, 3 nodes, on cpu>
    """
    backend = choose_backend(device)
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            return _migration.load(path, backend)
    with _archive.reading(path, "a file of gs.save") as (header, archive):
        is_model = header["format"] != FORMAT
        if not is_model:
            _archive.require_known(header, _stored.VERSION)
            things: list[Any] = []
            arrays = dict(archive)
            for tree in header["things"]:
                if tree["class"] not in CLASSES:
                    raise ValueError(f"it holds a {tree['class']}")
                things.append(_stored.restored(_resolved(tree, arrays, things), backend))
            return things[-1]
    return _learning().load(path, device=device)


def _learning() -> Any:
    return importlib.import_module("._learning", __package__)  # which is slow to load


class _Writer:
    """Each array and each thing is stored once, however often it is used."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.things: list[str] = []  # as JSON, each after those that it refers to
        self._references: dict[int, tuple[Any, dict[str, Any]]] = {}  # with what keeps the id taken

    def refer_to(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return value.item()
        if id(value) not in self._references:
            self._references[id(value)] = value, self._added(value)
        return self._references[id(value)][1]

    def _added(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            key = str(len(self.arrays))
            self.arrays[key] = value
            return {"array": key}
        if isinstance(value, Storable):
            self.things.append(json.dumps(value._stored(), default=self.refer_to))
            return {"thing": len(self.things) - 1}
        raise TypeError(
            f"a file cannot hold the node name {value!r}. Name the nodes by text, numbers or "
            "tuples of them, as nx.relabel_nodes(G, str) does"
        )


def _resolved(value: Any, arrays: dict[str, Array], things: list[Any]) -> Any:
    match value:
        case {"array": key}:
            return arrays[key]
        case {"thing": place}:
            return things[place]
        case dict():
            return {key: _resolved(part, arrays, things) for key, part in value.items()}
        case [dict(), *_]:
            return [_resolved(part, arrays, things) for part in value]
    return value
