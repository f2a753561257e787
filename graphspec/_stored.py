"""The stored form of a thing: a tree of plain values and arrays, which says what the thing is.

Files and pickles both hold it, so neither names a private class. A class takes part through
`_stored()`, whose tree names a public class under "class", and `_restored(tree, device)`.
"""

import importlib
import operator
from typing import Any, Self

VERSION = 1
Tree = dict[str, Any]


class Storable:
    """A thing that never changes."""

    def _stored(self) -> Tree:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (VERSION, self._stored())

    def __setstate__(self, state: Any) -> None:
        raise TypeError("this pickle is from graphspec 0.2 or earlier; open it with gs.load(path)")

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def restored(tree: Tree, device: Any) -> Any:
    kind = operator.attrgetter(tree["class"])(importlib.import_module("graphspec"))
    return kind._restored(tree, device)


def unpickle(version: int, tree: Tree) -> Any:
    """Pickles name this function, so it must stay where it is."""
    if version > VERSION:
        raise ValueError("this pickle is from a newer graphspec; upgrade graphspec to open it")
    return restored(tree, tree.get("device"))
