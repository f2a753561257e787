"""The ranks of a job: agreeing on errors, and sharing a machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._errors import optional_import
from .. import threads

MPI = optional_import("mpi4py.MPI", "mpi")
_OURS = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, ranks: ranks.comm.Free())


class Ranks:
    """A private copy of a communicator, so that our messages never meet the user's."""

    def __init__(self, comm: Any) -> None:
        self.comm = optional_import("mpi4py.util.pkl5", "mpi").Intracomm(comm.Dup())  # past 2 GB
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        affinity = getattr(os, "sched_getaffinity", None)
        cpus = affinity(0) if affinity else {0}
        threads.share_cpus(sum(bool(cpus & other) for other in machine.allgather(cpus)))
        self.place_on_machine = machine.Get_rank()
        machine.Free()

    @staticmethod
    def of(comm: Any) -> "Ranks":
        comm = MPI.COMM_WORLD if comm is None else comm
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(f"comm must be a communicator such as MPI.COMM_WORLD, not {comm!r}")
        if comm.Get_attr(_OURS) is None:
            comm.Set_attr(_OURS, Ranks(comm))
        ranks: Ranks = comm.Get_attr(_OURS)
        return ranks

    @contextmanager
    def collectively(self) -> Iterator[None]:
        """If the block fails on any rank, raise on all. It must not communicate."""
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        kinds = TypeError, ValueError, MemoryError, Exception
        report = failure and (next(k for k in kinds if isinstance(failure, k)), str(failure))
        for rank, found in enumerate(self.comm.allgather(report)):
            if found:
                kind = RuntimeError if found[0] is Exception else found[0]
                raise kind(f"on rank {rank}: {found[1]}") from failure

    def require_same(self, what: str, value: Any) -> None:
        for rank, other in enumerate(values := self.comm.allgather(value)):
            if other != values[0]:
                raise ValueError(
                    f"{what} differs between ranks: {values[0]} on 0, {other} on {rank}"
                )
