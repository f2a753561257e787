"""The same Chebyshev filter in other libraries, each in its best form.

Each function prepares what it can and returns the function to time. The loops use Clenshaw's
recurrence on the shifted matrix, in place, in the signal's precision, with int32 indices.
"""

import functools
import operator
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.linalg import get_blas_funcs

from .supervisor import Unavailable


def doubled_shifted(L, interval, dtype):
    """2L̃. For a normalized Laplacian on [0, 2] the diagonal cancels, and is not stored."""
    low, high = interval
    M = (4 * L.tocsr() - 2 * (high + low) * sp.eye_array(L.shape[0])) / (high - low)
    M = sp.csr_array(M).astype(dtype)
    M.eliminate_zeros()
    M.indices, M.indptr = M.indices.astype(np.int32), M.indptr.astype(np.int32)
    return M


def clenshaw(c, x, zeros_like, update, scaled=operator.mul):
    """`update(newer, older, alpha, weight)` returns alpha·2L̃ @ newer − older + weight·x."""
    newer, older = scaled(x, float(c[-1])), zeros_like(x)
    for k in reversed(range(len(c) - 1)):
        newer, older = update(newer, older, 1.0 if k else 0.5, float(c[k])), newer
    return newer


def scipy_loop(A, L, H, x):
    return shifted_scipy_loop(doubled_shifted(L, H.interval, x.dtype), H.coefficients, x)


def shifted_scipy_loop(M, c, x):
    axpy = get_blas_funcs("axpy", [x])

    def update(newer, older, alpha, weight):
        out = M @ newer
        if alpha != 1:
            out *= alpha
        out -= older
        axpy(x.ravel(), out.ravel(), a=weight)
        return out

    return lambda: clenshaw(c, x, np.zeros_like, update)


class Torch:
    """Row-major, and in place."""

    def __init__(self, M, device):
        import torch

        self.torch, self.device = torch, device
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            self.M = torch.sparse_csr_tensor(M.indptr, M.indices, M.data, M.shape, device=device)

    def upload(self, x):
        return self.torch.from_numpy(x).to(self.device)

    def download(self, y):
        return y.cpu().numpy()

    def loop(self, c, x):
        signal = x[:, 0] if x.shape[1:] == (1,) else x

        def update(newer, older, alpha, weight):
            product = older.addmv_ if signal.ndim == 1 else older.addmm_
            return product(self.M, newer, beta=-1, alpha=alpha).add_(signal, alpha=weight)

        return lambda: clenshaw(c, signal, self.torch.zeros_like, update).reshape(x.shape)


def torch_loop(A, L, H, x):
    peer = Torch(doubled_shifted(L, H.interval, x.dtype), "cpu")
    return peer.loop(H.coefficients, peer.upload(x))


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


# A GPU peer is built once for a shifted matrix, and then gives a `loop` for each signal.


class PlainCupy:
    """Column-major throughout, which is how cuSPARSE's products come back."""

    def __init__(self, M):
        import cupy
        from cupyx.scipy.sparse import csr_array

        M.sum_duplicates()
        self.cupy, self.M = cupy, csr_array(M)
        self.M.has_canonical_format = True  # which `spmm` demands
        self.upload, self.download = cupy.asarray, cupy.asnumpy

    def loop(self, c, x):
        signal = self.cupy.asfortranarray(x)
        update = functools.partial(self.update, signal)
        return lambda: clenshaw(c, signal, self.cupy.zeros_like, update, self.scaled)

    @staticmethod
    def scaled(x, weight):
        return (x.T * weight).T  # CuPy's elementwise results are always row-major

    def update(self, signal, newer, older, alpha, weight):
        out = self.M @ newer if newer.shape[1] > 1 else (self.M @ newer[:, 0])[:, None]
        rows = out.T  # CuPy's elementwise kernels are quickest on row-major arrays
        if alpha != 1:
            rows *= alpha
        rows -= older.T
        rows += weight * signal.T
        return out


class Cusparse(PlainCupy):
    """In place."""

    def update(self, signal, newer, older, alpha, weight):
        from cupy.cublas import axpy
        from cupyx.cusparse import spmm, spmv

        if signal.shape[1] == 1:
            spmv(self.M, newer[:, 0], older[:, 0], alpha=alpha, beta=-1)
        else:
            spmm(self.M, newer, older, alpha=alpha, beta=-1)
        axpy(weight, signal.T.reshape(-1), older.T.reshape(-1))
        return older


def torch_on_gpu(M):
    try:
        import torch
    except ImportError:
        raise Unavailable("PyTorch is not installed") from None
    if hasattr(sys.modules["cupy"], "stand_in"):
        return Torch(M, "cpu")
    if not torch.cuda.is_available():
        raise Unavailable("this PyTorch has no CUDA")
    return Torch(M, "cuda")


GPU_PEERS = {"plain CuPy": PlainCupy, "cuSPARSE": Cusparse, "PyTorch": torch_on_gpu}
