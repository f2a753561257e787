"""What a sharp filter tells its eigensolver."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.fft import dctn, idctn

import graphspec as gs
from graphspec._spectrum import slicing


@pytest.mark.parametrize("isolated", [0, 400])
def test_the_eigensolvers_are_priced_for_the_pairs_under_the_cutoff(monkeypatch, isolated):
    side, counts, estimate = 70, [], slicing.estimate
    monkeypatch.setattr(slicing, "estimate", lambda job: counts.append(job.count) or estimate(job))
    path = sp.csr_array(gs.graphs.path(side))
    L = gs.laplacian(sp.block_diag([sp.kronsum(path, path), sp.csr_array((isolated, isolated))]))
    values = 4 * np.sin(np.pi * np.arange(side) / 2 / side) ** 2
    is_kept = values[:, None] + values < 0.3
    x = np.random.default_rng(0).standard_normal(side**2 + isolated)

    y = gs.apply_filter(lambda lam: lam < 0.3, L, x)

    spectrum = dctn(x[: side**2].reshape(side, side), norm="ortho")
    expected = np.append(idctn(is_kept * spectrum, norm="ortho"), x[side**2 :])
    assert np.linalg.norm(y - expected) < 1e-6 * np.linalg.norm(x)
    assert is_kept.sum() / 2 < counts[-1] < 2 * is_kept.sum()
