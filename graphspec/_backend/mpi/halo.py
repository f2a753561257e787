"""The values that a rank's rows need from other ranks."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from .ranks import MPI, Ranks


class Halo:
    """Ranks own consecutive runs of nodes, which begin at `offsets`.

    Attributes
    ----------
    nodes : the other ranks' nodes that this one reads, ascending
    sent : its own rows that others read, rank by rank
    """

    def __init__(self, ranks: Ranks, offsets: Array, columns: Array) -> None:
        self._comm = ranks.comm
        first, stop = offsets[ranks.rank : ranks.rank + 2]
        self._first = first
        self.is_remote = (columns < first) | (columns >= stop)
        self.nodes = np.unique(columns[self.is_remote])
        wanted = np.split(self.nodes, np.searchsorted(self.nodes, offsets[1:-1]))
        asked = self._comm.alltoall(wanted)
        self.sent = np.concatenate(asked) - first
        self._incoming, self._outgoing = _runs(wanted), _runs(asked)

    def start(self, outgoing: Array) -> Callable[[], Array]:
        """Send the rows of `sent`, and return a function that waits for those of `nodes`."""
        incoming = np.empty((len(self.nodes), *outgoing.shape[1:]), outgoing.dtype)
        requests = [self._comm.Irecv(incoming[run], rank) for rank, run in self._incoming]
        requests += [self._comm.Isend(outgoing[run], rank) for rank, run in self._outgoing]

        def finish() -> Array:
            MPI.Request.Waitall(requests)
            return incoming

        return finish

    def at_columns(self, values: Array, columns: Array) -> Array:
        """For the columns that this halo was made from, the value of each one's node."""
        known = np.concatenate([values, self.start(values[self.sent])()])
        places = columns - self._first
        places[self.is_remote] = len(values) + np.searchsorted(self.nodes, columns[self.is_remote])
        return known[places]


def _runs(parts: list[Array]) -> list[tuple[int, slice]]:
    """Each rank that has a part, and where that lies when the parts are joined."""
    ends = np.cumsum([len(part) for part in parts]).tolist()
    return [
        (k, slice(end - len(part), end))
        for k, (part, end) in enumerate(zip(parts, ends))
        if len(part)
    ]
