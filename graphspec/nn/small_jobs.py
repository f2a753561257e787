"""When a layer on a small graph does without the compiled kernels, and what it uses instead."""

import numpy as np
import scipy.sparse as sp

from .._backend import HOST, Array, Backend, Csr


def expected_calls(backend: Backend, nodes: int, x: Array) -> int:
    """How often a product with such an input is taken to be repeated.

    A small graph is not to load the kernels on a guess, but a batch is sure to be one of many.
    """
    is_batch = x.ndim > 2
    return backend.policy.training_calls if is_batch or nodes > backend.policy.small_graph else 1


def suits_scipy(backend: Backend, nodes: int, x: Array, multiplications: int) -> bool:
    """Whether SciPy would finish these products before the kernels had repaid their loading."""
    policy = backend.policy
    if backend.xp is not np or nodes > policy.small_graph:
        return False
    job = multiplications * expected_calls(backend, nodes, x)
    return job < policy.least_job_to_compile(nodes, multiplications)


def local_product(pattern: Csr, weight: Array, x: Array) -> Array:
    """As the backend's, by a matrix with a block of weights for each entry."""
    nodes, inputs, batch = x.shape
    outputs = weight.shape[2]
    blocks = weight[pattern.data].swapaxes(1, 2)
    shape = nodes * outputs, nodes * inputs
    matrix = sp.bsr_array((blocks, pattern.indices, pattern.indptr), shape=shape)
    return (matrix @ x.reshape(nodes * inputs, batch)).reshape(nodes, outputs, batch)


def local_gradient(pattern: Csr, x: Array, dy: Array) -> Array:
    """As the backend's: x[i] dy[j]ᵀ for each entry (j, i)."""
    return x[pattern.indices] @ dy[HOST.rows(pattern)].swapaxes(1, 2)
