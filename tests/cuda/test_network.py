"""The trainer's fused kernels, against the host's NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphspec._backend import HOST, choose_backend

from ..oracles import noise

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@each_dtype
def test_dropout(cupy, dtype):
    network, x = choose_backend("cuda").network, noise(300, 7, 10, dtype=dtype).swapaxes(1, 2)
    values, rng = cupy.asarray(x.swapaxes(1, 2)).swapaxes(1, 2), np.random.default_rng(0)
    out, kept = network.dropout(values, 0.3, rng)
    mask = kept.get().astype(bool)
    assert_allclose(out.get(), x * mask / 0.7, rtol=1e-6)
    assert_array_equal(network.masked(values, kept, 0.3).get(), out.get())

    # Both shares are within five standard errors of those of independent draws.
    again = network.dropout(values, 0.3, rng)[1].get().astype(bool)
    assert mask.mean() == pytest.approx(0.7, abs=0.016)
    assert (mask & again).mean() == pytest.approx(0.49, abs=0.018)


@each_dtype
def test_adam(cupy, dtype):
    arrays, numbers = noise(4, 130, 3, dtype=dtype), (0.01, 0.9, 0.999, 1e-8, 0.05)
    arrays[3] **= 2
    on_the_card = [cupy.asarray(array) for array in arrays]
    choose_backend("cuda").network.adam(*on_the_card, *numbers)
    HOST.network.adam(*arrays, *numbers)
    assert_allclose([part.get() for part in on_the_card], arrays, atol=50 * np.finfo(dtype).eps)


@each_dtype
@pytest.mark.parametrize("kinds_of_weight", [1, 3])
def test_cross_entropy(cupy, dtype, kinds_of_weight):
    logits, rng = 30 * noise(300, 3, dtype=dtype), np.random.default_rng(0)
    targets = np.eye(3, dtype="f4")[:, rng.integers(3, size=300)].copy()
    weights = rng.random((kinds_of_weight, 300), "f4")
    arrays = map(cupy.asarray, (logits, targets, weights))
    found = choose_backend("cuda").network.cross_entropy(*arrays)
    for ours, theirs in zip(found, HOST.network.cross_entropy(logits, targets, weights)):
        assert_allclose(ours.get(), theirs, rtol=1e-5, atol=1e-8)
