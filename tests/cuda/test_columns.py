"""The fused kernels of an iteration, against their statement in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphspec._backend.engine import FLAT, LAST_RZ, LONGEST_STEP, NOISE, RECORD

from ..oracles import noise
from . import emulator

SHAPES = [(1, 1), (5001, 1), (1500, 3), (300, 16), (70, 70)]


def weights_for(shape, spread):
    if spread is None:
        return None
    return 1 + noise(shape[0], 1 if spread == "row" else shape[1], seed=9) ** 2


def on_the_card(cupy, *arrays):
    return [None if array is None else cupy.asarray(array) for array in arrays]


@pytest.mark.parametrize("shape", SHAPES)
def test_combine(cupy, shape):
    from graphspec._backend.cuda import columns

    (old, x), (a, c) = noise(2, *shape), noise(2, shape[1], seed=1)
    rows = weights_for(shape, "row")
    out = cupy.asarray(old)
    columns.combine(out, *on_the_card(cupy, x, a, c, rows))
    assert_allclose(out.get(), a * rows * x + c * old, atol=1e-13)

    out = cupy.asarray(old * np.nan)
    columns.combine(out, cupy.asarray(x[:1]), 2.0, 0.0, None)
    assert_array_equal(out.get(), np.broadcast_to(2 * x[:1], shape))


@pytest.mark.parametrize("spread", [None, "row", "column"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_step_of_conjugate_gradients(cupy, shape, spread):
    from graphspec._backend.cuda import columns

    (y, r, p), weights = noise(3, *shape), weights_for(shape, spread)
    record = np.zeros((len(RECORD), shape[1]))
    record[LAST_RZ] = 7

    z = r if weights is None else weights * r
    rz = (r * z).sum(axis=0)
    turned = z + rz / 7 * p
    Kp = 3 * turned
    alpha = rz / (turned * Kp).sum(axis=0)
    expected = y + alpha * turned, r - alpha * Kp, turned

    def step():
        y_, r_, p_, Kp_, weights_, record_ = on_the_card(cupy, y, r, p, Kp, weights, record)
        rz_ = columns.partial_dots(r_, r_, weights_)
        columns.turn(p_, r_, weights_, rz_, record_)
        columns.descend(y_, r_, p_, Kp_, rz_, columns.partial_dots(p_, Kp_, None), record_)
        return np.stack([y_.get(), r_.get(), p_.get()]), record_.get()

    blocks, after = step()
    assert_allclose(blocks, expected, rtol=1e-11, atol=1e-11)
    assert_allclose(after[[LAST_RZ, LONGEST_STEP, FLAT]], [rz, alpha, 0 * rz], rtol=1e-12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(emulator, "backwards", True)
        assert_array_equal(step()[0], blocks)


def test_a_column_that_has_converged_stays_and_a_flat_one_is_noted(cupy):
    from graphspec._backend.cuda import columns

    record = np.zeros((len(RECORD), 3))
    record[NOISE] = 1e-20
    rz, curvatures = np.array([[1e-30, 1, 1]]), np.array([[0.0, -1, 2]])
    y, r, p, Kp = (cupy.ones((4, 3)) for _ in range(4))
    rz, curvatures, record = on_the_card(cupy, rz, curvatures, record)
    columns.descend(y, r, p, Kp, rz, curvatures, record)
    assert_array_equal(y.get()[0], [1, 1, 1.5])
    assert_array_equal(record.get()[[LAST_RZ, FLAT]], [[0, 1, 1], [0, 1, 0]])


def test_bad_blocks_never_reach_these_kernels(cupy):
    from graphspec._backend.cuda import columns

    u = cupy.ones((9, 2))
    for v, rows in (u[:8], None), (u.astype("f4"), None), (u, cupy.ones((8, 1))):
        with pytest.raises(ValueError, match="kernel"):
            columns.partial_dots(u, v, rows)
