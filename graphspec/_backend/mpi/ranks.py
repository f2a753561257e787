"""The ranks of a job: agreeing on errors, and sharing a machine."""

import os
import pickle
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np

from ..._errors import ConvergenceError, Refusal, optional_import
from .. import threads
from ..communicator import Communicator, T
from ..seam import Array, from_gpu, namespace

MPI = optional_import("mpi4py.MPI", "mpi")
_OURS = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, ranks: ranks.comm.Free())


class Ranks(Communicator):
    """A private copy of a communicator, so that our messages never meet the user's."""

    is_distributed = True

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

    def sum(self, partial: Array) -> Array:
        return self._reduced(partial, MPI.SUM)

    def max(self, partial: Array) -> Array:
        return self._reduced(partial, MPI.MAX)

    def _reduced(self, partial: Array, operation: Any) -> Array:
        total = np.array(from_gpu(partial), order="C")
        self.comm.Allreduce(MPI.IN_PLACE, total, operation)
        return namespace(partial).asarray(total)

    def agree(self, what: str, check: Callable[[], T], key: Callable[[T], Any] | None = None) -> T:
        failure = shared = None
        try:
            result = check()
            digest = blake2b(pickle.dumps(shared := key(result) if key else result), digest_size=7)
        except Exception as error:
            failure, shared = error, None
        # One small reduction shows that all is well. Only trouble is worth a message from each.
        code = 0 if failure else int.from_bytes(digest.digest())
        failed, most, least = self.max(np.array([failure is not None, code, -code]))
        if not failed and most == -least:
            return result
        kinds = TypeError, Refusal, ValueError, MemoryError, ConvergenceError, Exception
        report = failure and (next(k for k in kinds if isinstance(failure, k)), str(failure))
        reports, values = zip(*self.comm.allgather((report, shared)))
        for rank, found in enumerate(reports):
            if found:
                kind = RuntimeError if found[0] is Exception else found[0]
                raise kind(f"on rank {rank}: {found[1]}") from failure
        for rank, other in enumerate(values):
            if other != values[0]:
                raise ValueError(
                    f"{what} differs between ranks: {values[0]} on 0, {other} on {rank}"
                )
        return result
