"""Putting the rows of pandas objects in the order of the graph's nodes."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from .._backend import from_gpu
from .._operators.foreign import node_names


def _index_of(table: Any) -> list[Any] | None:
    """A pandas object's index, unless that only counts its rows."""
    labels = table.index.tolist() if hasattr(table, "iloc") else []
    return None if labels == [*range(len(labels))] else labels


class Matcher:
    """Nodes have the graph's names, or else those of the first table that has any."""

    def __init__(self, A: Any, n: int, names: list[Any] | None = None) -> None:
        self._n = n
        self.names = names
        if A is not None:
            self.names = _index_of(A) or node_names(A)
        self._moved = ""  # the argument that was a full table, and was reordered
        self._unnamed = ""  # the argument that names no nodes

    def rows(self, what: str, table: Any, partial: bool = False) -> Any:
        """The table in node order. If `partial`, a node without a row gets a missing value."""
        if isinstance(table, Mapping) and partial:
            values = [*table.values(), None]  # the place -1 is for a missing node
            return [values[place] for place in self._places(what, [*table], partial)]
        if not hasattr(table, "iloc") or self._is_in_order(what, table.index):
            if table is not None and not _index_of(table):
                self._unnamed = what
            return table
        places = self._places(what, table.index.tolist(), partial)
        if len(table) == self._n and (np.diff(places) < 0).any():
            self._moved = what
        return table.reset_index(drop=True).reindex(places)

    def mask(self, what: str, chosen: Any) -> Any:
        """A Series of booleans in node order. Node numbers need no matching."""
        if chosen is None:
            return None
        rows = np.asarray(from_gpu(chosen))
        if rows.ndim != 1:
            return chosen
        if rows.dtype == bool:
            return self.rows(what, chosen)
        numbers = rows.tolist()
        if self.names and {*numbers} <= {*self.names}:
            advice = (
                "To choose by name, pass a mask: with nodes = list(G) or the index of X, "
                f"pd.Series(nodes, nodes).isin({what})"
            )
            if not all(isinstance(k, Integral) for k in numbers):
                raise TypeError(f"{what} takes places in the graph's order, not names. {advice}")
            if self.names != [*range(self._n)] and numbers:
                message = f"{what} is read as places in the graph's order, not as names. {advice}"
                warnings.warn(message, stacklevel=3)
        return chosen

    def warn_if_mixed(self, stacklevel: int) -> None:
        """An array that was taken from a DataFrame does not follow it when its rows are moved."""
        if self._moved and self._unnamed:
            warnings.warn(
                f"the rows of {self._moved} were put in the graph's order, and {self._unnamed}, "
                "which names no nodes, is taken to be in that order already. If its rows go with "
                f"those of {self._moved}, give it the same index",
                stacklevel=stacklevel + 1,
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
        if not all(map(str.isdecimal, texts)):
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
            twice = next(label for k, label in enumerate(labels) if rows[label] != k)
            raise ValueError(f"{what} has two rows for the node {twice!r}; keep one")
        places = np.array([rows.get(name, -1) for name in names])
        if (places < 0).any():
            if strangers := rows.keys() - set(names):
                stranger = min(strangers, key=rows.__getitem__)
                raise ValueError(
                    f"the index of {what} has {stranger!r}, which is not a node; nodes look like "
                    f"{names[places.argmin()]!r}. Index it by node, and leave out other rows"
                )
            if not partial:
                raise ValueError(f"{what} has no row for the node {names[places.argmin()]!r}")
        return places
