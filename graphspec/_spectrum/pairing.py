"""A Hermitian operator's eigenpairs, from those of its real matrix, which has each twice."""

from itertools import pairwise

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from .._backend import Array, Communicator, from_gpu, namespace


def single_vectors(comm: Communicator, vectors: Array, ends: list[int]) -> Array:
    """Complex vectors, half as many, in the real matrix's rows. `ends` are those of eigenspaces."""
    xp, count = namespace(vectors), vectors.shape[1]
    both = vectors[0::2] + 1j * vectors[1::2]
    starts = sorted({*(end for end in ends if end % 2 == 0), 0, count})
    picked = [both[:, :0]]
    for start, stop in pairwise(starts):
        # A real pair v and iv spans one complex direction.
        group = both[:, start:stop]
        gram = comm.sum(from_gpu(group.conj().T @ group))
        directions = np.linalg.eigh(gram)[1][:, (stop - start) // 2 :]
        picked.append(group @ xp.asarray(directions))
    single = xp.concatenate(picked, axis=1)
    if count:
        triangle = cholesky(comm.sum(from_gpu(single.conj().T @ single)))
        single = single @ xp.asarray(solve_triangular(triangle, np.eye(count // 2)))
    return xp.stack([single.real, single.imag], axis=1).reshape(len(vectors), count // 2)
