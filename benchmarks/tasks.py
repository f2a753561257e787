"""Single jobs: impulses, interpolation, coarsening, and a filter under PyTorch's autograd."""

import warnings

import numpy as np
import scipy.sparse as sp
import torch

import graphspec as gs
from graphspec.torch import SplineFilter, apply_filter

from . import data, peers
from .filters import signal
from .harness import best_times, peak_bytes, print_table, require_agreement, save


def on_florida():
    A = data.roads("FLA")
    n, H = A.shape[0], gs.ChebyshevFilter(gs.responses.heat(2), gs.laplacian(A), degree=20)
    x = sp.eye_array(n, format="csc")[:, np.random.default_rng(0).choice(n, 1000, replace=False)]
    block = signal(n, 64, np.float32)
    require_agreement("impulses", (H @ x)[:, :4].toarray(), H @ x[:, :4].toarray(), 1e-12)
    runs = {
        "Florida: 1,000 impulses, degree 20": lambda: H @ x,
        "Florida: 64 dense float32 columns, degree 20": lambda: H @ block,
        "Florida: coarsen, five levels": lambda: gs.graphs.coarsen(A, 5),
    }
    return best_times(runs, 3)


def on_new_york():
    L = gs.laplacian(data.roads("NY"))
    x, known = signal(L.shape[0], 1, np.float64), np.random.default_rng(0).random(L.shape[0]) < 0.01
    return best_times({"New York: interpolate from 1%": lambda: gs.interpolate(L, x, known)}, 2)


def under_autograd():
    L = gs.laplacian(data.stored("pubmed"), "normalized")
    x = torch.tensor(signal(L.shape[0], 64, np.float32), requires_grad=True)
    module = SplineFilter(L, 8, 30, start=gs.responses.heat(3))
    H = gs.ChebyshevFilter.from_coefficients(module.response.coef, L, lambda_max=2)
    M = peers.doubled_shifted(L, (0, 2), np.float32)
    M = torch.sparse_csr_tensor(M.indptr, M.indices, M.data, M.shape)

    def recurrence(c):
        before, term = x, M @ x / 2
        y = c[0] * x + c[1] * term
        for weight in c[2:]:
            before, term = term, torch.addmm(before, M, term, beta=-1)
            y = y + weight * term
        return y

    def both_ways(function):
        return lambda: function().backward(x.detach())

    require_agreement(
        "autograd", recurrence(H.coefficients).detach().numpy(), H @ x.detach().numpy(), 1e-4
    )
    runs = {
        "Pubmed, forward and back: apply_filter": lambda: apply_filter(H, x),
        "The same by autograd": lambda: recurrence(H.coefficients.tolist()),
        "Pubmed, forward and back: SplineFilter": lambda: module(x),
        "The same by autograd, with learned coefficients": lambda: recurrence(
            module._coefficients().float()
        ),
    }
    seconds = best_times({name: both_ways(run) for name, run in runs.items()}, 4)
    for degree in 10, 100:
        other = SplineFilter(L, 8, degree)
        peak = peak_bytes(both_ways(lambda other=other: other(x)))
        print(f"SplineFilter of degree {degree}: {peak / x.nbytes:.1f} blocks at the peak")
    return seconds


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        seconds = on_florida() | on_new_york() | under_autograd()
    print_table([{"job": name, "seconds": value} for name, value in seconds.items()])
    save("tasks", seconds)
