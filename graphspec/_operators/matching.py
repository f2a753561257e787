"""The one set of rules by which tables and lists of nodes are matched to a graph's nodes."""

import sys
from collections.abc import Mapping
from numbers import Integral
from typing import Any, cast

import numpy as np

from .._backend import Array
from .._backend.exchange import to_host
from .._errors import warn
from .foreign import node_names

SHOWN = 3  # names in a message


def _names_in_index(table: Any) -> list[Any] | None:
    """A pandas object's index, unless that only counts its rows."""
    labels = table.index.tolist() if hasattr(table, "iloc") else []
    return None if labels == [*range(len(labels))] else labels


def is_xarray(table: object) -> bool:
    return isinstance(table, getattr(sys.modules.get("xarray"), "DataArray", ()))


def _as_pandas(table: Any) -> Any:
    if is_xarray(table) and table.ndim in (1, 2):
        return table.to_pandas().set_axis(index_of(table))
    return table


def index_of(table: Any) -> Any:
    """Of a Series, a DataFrame or a DataArray."""
    if hasattr(table, "iloc"):
        return table.index
    if not table.dims:
        raise ValueError("the signal has no dimensions; its first must be for the nodes")
    index = table.get_index(table.dims[0])
    return index if table.dims[0] in table.coords else index.rename(None)


def names_of(A: Any) -> list[Any] | None:
    """Of a graph's nodes, or an operator's, or a basis's."""
    if hasattr(A, "_space"):
        return cast("list[Any] | None", A._space.names)
    return _names_in_index(_as_pandas(A)) or node_names(A)


def as_objects(names: Any) -> Array:
    """A flat array, even of tuples."""
    return np.fromiter(names, object, len(names))


def _a_few(names: list[Any]) -> str:
    more = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(map(repr, names[:SHOWN])) + more


class Matcher:
    """Nodes have the graph's names, or else those of the first table that has any."""

    def __init__(self, A: Any, n: int, names: list[Any] | None = None) -> None:
        self._n = n
        self.names = names
        if A is not None:
            self.names = names_of(A)
        self._moved = ""  # the argument that was a full table, and was reordered
        self._unnamed = ""  # the argument that names no nodes

    def rows(self, what: str, table: Any, partial: bool = False) -> Any:
        """The table in node order. If `partial`, a node without a row gets a missing value."""
        table = _as_pandas(table)
        if isinstance(table, Mapping):
            values = [*table.values()]
            missing = np.full(np.shape(values[0]) if values else (), None).tolist()
            values.append(missing)  # the place -1 is for a missing node
            return [values[place] for place in self._places(what, [*table], partial)]
        if not hasattr(table, "iloc") or self._is_in_order(what, table.index):
            if table is not None and not _names_in_index(table):
                self._unnamed = what
            return table
        places = self._places(what, table.index.tolist(), partial)
        if len(table) == self._n and (np.diff(places) < 0).any():
            self._moved = what
        if places.min() < 0 and all(dtype.kind in "iu" for dtype in np.ravel(table.dtypes)):
            table = table.astype(object).convert_dtypes()  # or a gap would make long ids floats
        return table.reset_index(drop=True).reindex(places)

    def places(self, what: str, index: Any) -> Array:
        """Each node's row in a signal, which has just one for each. None if they are in order."""
        if self._is_in_order(what, index):
            return None
        places = np.array([-1])
        if self.names and index.dtype.kind in "OiuT" and index.nlevels == 1 and index.is_unique:
            places = index.get_indexer(as_objects(self.names))  # pandas keeps its hash table
        if places.min() < 0:
            places = self._places(what, index.tolist(), partial=False)
        if len(index) > self._n:
            extra = _a_few(index.delete(places).tolist())
            raise ValueError(f"{what} has rows for {extra}, which are not nodes; leave them out")
        self._moved = what
        return places

    def note_unnamed(self, what: str) -> None:
        self._unnamed = what

    def nodes(self, what: str, chosen: Any) -> Any:
        """A mask in node order, or a list of nodes as their positions."""
        if chosen is None:
            return None
        chosen = to_host(_as_pandas(chosen))
        if isinstance(chosen, set | frozenset):
            chosen = list(chosen)
        if not hasattr(chosen, "__len__"):
            return chosen
        first = next(iter(chosen.values() if isinstance(chosen, Mapping) else chosen), None)
        if isinstance(first, bool | np.bool_):
            return self.rows(what, chosen)
        return self.positions(what, chosen, list(chosen))

    def distinct(self, what: str, chosen: Any) -> Array:
        """The positions of one or more different nodes, from a mask or a list."""
        found = np.asarray(self.nodes(what, chosen))
        if found.dtype == bool and found.shape == (self._n,):
            found = np.flatnonzero(found)
        if found.ndim != 1 or found.dtype.kind not in "iu" or not len(found):
            raise ValueError(
                f"{what} must choose one node or more, as a mask of shape ({self._n},) or a list"
            )
        if found.min() < 0 or found.max() >= self._n:
            raise ValueError(f"the positions in {what} must be from 0 to {self._n - 1}")
        if np.bincount(found.astype(np.int64)).max() > 1:
            raise ValueError(f"{what} lists a node twice; if it is a mask, make it boolean")
        return found.astype(np.int64)

    def positions(self, what: str, given: Any, items: list[Any]) -> Any:
        """Of the nodes that `given` lists as `items`. An array of objects always holds names."""
        if not self.names or not items:
            return given
        found = self._by_name(items)
        is_explicit = getattr(given, "dtype", None) == np.dtype(object)
        if is_explicit or not all(isinstance(item, Integral) for item in items):
            if strangers := [item for item, place in zip(items, found) if place < 0]:
                raise ValueError(
                    f"{what} has {_a_few(strangers)}, which are not nodes; nodes look like "
                    f"{self.names[0]!r}"
                )
            return found
        if ((found < 0) | (found == items)).all():
            return given  # as positions, and no name says otherwise
        if not all(0 <= item < self._n for item in items):
            return self.positions(what, as_objects(items), items)
        raise ValueError(
            f"the numbers in {what} could be the nodes' names or their positions, and those "
            f"differ. For names, pass np.array({what}, object). For positions, pass "
            f"nodes[{what}], where nodes is L.nodes or np.array(list(G), object)"
        )

    def _by_name(self, items: list[Any]) -> Array:
        """−1 for what is no name."""
        names = self.names or []
        for spell in (lambda name: name), str:  # NetworkX reads the node 7 from a file as "7"
            places = {spell(name): k for k, name in enumerate(names)}
            found = np.array([places.get(spell(item), -1) for item in items])
            if (found >= 0).any():
                break
        return found

    def warn_if_mixed(self) -> None:
        """An array that was taken from a DataFrame does not follow it when its rows are moved."""
        if self._moved and self._unnamed:
            warn(
                f"the rows of {self._moved} were put in the graph's order, and {self._unnamed}, "
                "which names no nodes, is taken to be in that order already. If its rows go with "
                f"those of {self._moved}, give it the same index"
            )

    def _is_in_order(self, what: str, index: Any) -> bool:
        """Whether the rows need no moving. Nodes that have no names yet take this index's."""
        if len(index) != self._n:
            return False
        labels = index.tolist()
        counted = list(range(self._n))
        if self.names is None:
            if labels != counted and index.dtype.kind in "iuf" and sorted(labels) == counted:
                raise ValueError(
                    f"the index of {what} holds the node numbers out of order. Pass "
                    f"{what}.sort_index() if it numbers the nodes, or "
                    f"{what}.reset_index(drop=True) if the rows are in the graph's order"
                )
            self.names = None if labels == counted else labels
            return True
        if labels != counted:
            return bool(labels == self.names)
        texts = [*map(str, self.names)]
        if self._is_numbered(texts):
            if index.name is not None:  # the user chose it
                return False
            raise ValueError(
                f"{what} has the default index 0, 1, 2…, but the nodes come in the order "
                f"{', '.join(texts[:3])}…. With nodes = list(G) or the index of X, pass "
                f"{what}.set_axis(sorted(nodes, key=int)).loc[nodes] if the rows go by node "
                f"number, or {what}.set_axis(nodes) if they are in that order"
            )
        return True

    @staticmethod
    def _is_numbered(texts: list[str]) -> bool:
        """Whether the names are consecutive numbers in another order."""
        texts = [text.removesuffix(".0") for text in texts]
        if not texts or not all(map(str.isdecimal, texts)):
            return False
        numbers = [*map(int, texts)]
        return max(numbers) - min(numbers) < len(numbers) and numbers != sorted(numbers)

    def _places(self, what: str, labels: list[Any], partial: bool) -> Any:
        """Each node's row, or -1."""
        names: list[Any] = self.names or [*range(self._n)]
        if self.names is None and not partial:
            raise ValueError(f"{what} has {len(labels)} rows, but there are {self._n} nodes")
        if not set(labels) & set(names):  # NetworkX reads the node 7 from a file as "7"
            labels, names = [*map(str, labels)], [*map(str, names)]
        rows = {label: k for k, label in enumerate(labels)}
        if len(rows) < len(labels):
            twice = [*dict.fromkeys(name for k, name in enumerate(labels) if rows[name] != k)]
            raise ValueError(f"{what} has two rows for the node {_a_few(twice)}; keep one")
        places = np.array([rows.get(name, -1) for name in names])
        if (places < 0).any():
            if strangers := rows.keys() - set(names):
                shown = _a_few(sorted(strangers, key=rows.__getitem__))
                raise ValueError(
                    f"the index of {what} has {shown}, and no node has such a name; nodes look "
                    f"like {names[places.argmin()]!r}. Index it by node, with .T if the nodes are "
                    "its columns, and leave out other rows"
                )
            if not partial:
                missing = [name for name, place in zip(names, places) if place < 0]
                raise ValueError(f"{what} has no row for the node {_a_few(missing)}")
        return places
