"""The same Chebyshev filter in other libraries, each in its best form.

Each function prepares what it can and returns the function to time. The loops use Clenshaw's
recurrence on the shifted matrix, in place, in the signal's precision, with int32 indices.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.linalg import get_blas_funcs


def doubled_shifted(L, interval, dtype):
    """2L̃. For a normalized Laplacian on [0, 2] the diagonal cancels, and is not stored."""
    low, high = interval
    M = (4 * L.tocsr() - 2 * (high + low) * sp.eye_array(L.shape[0])) / (high - low)
    M = sp.csr_array(M).astype(dtype)
    M.eliminate_zeros()
    M.indices, M.indptr = M.indices.astype(np.int32), M.indptr.astype(np.int32)
    return M


def clenshaw(c, x, zeros_like, update):
    """`update(newer, older, alpha, weight)` returns alpha·2L̃ @ newer − older + weight·x."""
    newer, older = x * float(c[-1]), zeros_like(x)
    for k in reversed(range(len(c) - 1)):
        newer, older = update(newer, older, 1.0 if k else 0.5, float(c[k])), newer
    return newer


def scipy_loop(A, L, H, x):
    M, axpy = doubled_shifted(L, H.interval, x.dtype), get_blas_funcs("axpy", [x])

    def update(newer, older, alpha, weight):
        out = M @ newer
        if alpha != 1:
            out *= alpha
        out -= older
        axpy(x.ravel(), out.ravel(), a=weight)
        return out

    return lambda: clenshaw(H.coefficients, x, np.zeros_like, update)


def torch_loop(A, L, H, x, device="cpu"):
    import torch

    M = doubled_shifted(L, H.interval, x.dtype)
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        M = torch.sparse_csr_tensor(M.indptr, M.indices, M.data, M.shape, device=device)
    signal = torch.from_numpy(x).to(device)

    def update(newer, older, alpha, weight):
        product = older.addmv_ if x.ndim == 1 else older.addmm_
        return product(M, newer, beta=-1, alpha=alpha).add_(signal, alpha=weight)

    return lambda: clenshaw(H.coefficients, signal, torch.zeros_like, update)


def mkl_loop(A, L, H, x):
    import ctypes

    for runtime in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
        os.environ.setdefault("MKL_RT", str(runtime))
    from sparse_dot_mkl import dot_product_mkl

    M = doubled_shifted(L, H.interval, x.dtype)
    half = M * x.dtype.type(0.5)
    # MKL's own axpy, so that no second thread pool competes with it.
    real, name = (ctypes.c_float, "s") if x.dtype == np.float32 else (ctypes.c_double, "d")
    axpy = getattr(ctypes.CDLL(os.environ["MKL_RT"]), f"cblas_{name}axpy")
    axpy.argtypes = [ctypes.c_int, real] + [ctypes.c_void_p, ctypes.c_int] * 2

    def update(newer, older, alpha, weight):
        out = dot_product_mkl(M if alpha == 1 else half, newer, out=older, out_scalar=-1.0)
        axpy(x.size, weight, x.ctypes.data, 1, out.ctypes.data, 1)
        return out

    return lambda: clenshaw(H.coefficients, x, np.zeros_like, update)


def pygsp_filter(A, L, H, x):
    import pygsp

    graph = pygsp.graphs.Graph(A, lap_type=L.kind)
    graph._lmax = H.interval[1]  # the same polynomial, so that the answers can be compared
    c = H.coefficients
    c[0] *= 2
    return lambda: pygsp.filters.approximations.cheby_op(graph, c, x)


PEERS = {"PyGSP": pygsp_filter, "SciPy": scipy_loop, "PyTorch": torch_loop, "MKL": mkl_loop}


# The GPU peers also return a function that brings the last column of a result to the host.


def cupy_loop(L, H, x):
    import cupy
    from cupyx.scipy.sparse import csr_array

    M = csr_array(doubled_shifted(L, H.interval, x.dtype))
    signal = cupy.asfortranarray(cupy.asarray(x))  # which is how cuSPARSE's results come back

    def update(newer, older, alpha, weight):
        out = M @ (newer[:, 0] if x.shape[1] == 1 else newer)
        out = out.reshape(x.shape) if x.shape[1] == 1 else out
        if alpha != 1:
            out *= alpha
        out -= older
        out += weight * signal
        return out

    return lambda: clenshaw(H.coefficients, signal, cupy.zeros_like, update), _last_of_cupy


def cusparse_loop(L, H, x):
    import cupy
    from cupy.cublas import axpy
    from cupyx.cusparse import spmm, spmv
    from cupyx.scipy.sparse import csr_array

    M = csr_array(doubled_shifted(L, H.interval, x.dtype))
    signal = cupy.asfortranarray(cupy.asarray(x))

    def update(newer, older, alpha, weight):
        if x.shape[1] == 1:
            spmv(M, newer[:, 0], older[:, 0], alpha=alpha, beta=-1)
        else:
            spmm(M, newer, older, alpha=alpha, beta=-1)
        axpy(weight, signal.T.reshape(-1), older.T.reshape(-1))
        return older

    return lambda: clenshaw(H.coefficients, signal, cupy.zeros_like, update), _last_of_cupy


def _last_of_cupy(y):
    return y[:, -1].get()


def torch_gpu_loop(L, H, x):
    import torch

    if not torch.cuda.is_available():
        raise ImportError("this PyTorch has no CUDA")
    loop = torch_loop(None, L, H, x[:, 0].copy() if x.shape[1] == 1 else x, "cuda")

    def last_column(y):
        return y.reshape(x.shape)[:, -1].cpu().numpy()

    return lambda: (loop(), torch.cuda.synchronize())[0], last_column


GPU_PEERS = {"plain CuPy": cupy_loop, "cuSPARSE": cusparse_loop, "PyTorch": torch_gpu_loop}
