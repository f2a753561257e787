"""The processes that share a matrix. This one is alone; `mpi/ranks.py` has the other kind."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Communicator:
    is_distributed, size = False, 1

    def sum(self, partial: Any) -> Any:
        """The one way to finish a sum over nodes, of which this process may hold only some."""
        return partial

    def max(self, partial: Any) -> Any:
        return partial

    def largest(self, array: Any) -> float:
        """The greatest entry in any process, or −inf if there is none."""
        own = float(array.max()) if array.size else -np.inf
        return float(self.max(np.array(own))) if self.is_distributed else own

    def agree(self, what: str, check: Callable[[], T], key: Callable[[T], Any] | None = None) -> T:
        """What a local check gives. If it fails in one process, or its result differs, all raise.

        Only the result's `key` need be the same, if there is one. The check must not communicate.
        """
        return check()

    def together(self, check: Callable[[], T]) -> T:
        """`agree`, for a result that may differ."""
        return self.agree("", check, lambda _: None)


ALONE = Communicator()
