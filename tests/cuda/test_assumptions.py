"""What the backend and the stand-in take CuPy to do. On a GPU these run against the real one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_host_and_device_arrays_do_not_mix(cupy):
    x = cupy.ones(3)
    for mistake in lambda: np.asarray(x), lambda: x + np.ones(3), lambda: cupy.add(x, [1, 2, 3]):
        with pytest.raises(TypeError):
            mistake()


def test_numpy_only_spellings_fail(cupy):
    x = cupy.ones(3)
    assert not hasattr(cupy, "errstate")
    assert not hasattr(cupy.linalg, "vector_norm")
    for mistake in lambda: cupy.divide(1, x, where=x > 0), lambda: cupy.sort(x, stable=True):
        with pytest.raises(TypeError):
            mistake()


def test_reductions_stay_on_the_device(cupy):
    total = cupy.arange(4).sum()
    assert (isinstance(total, cupy.ndarray), total.shape, int(total)) == (True, (), 6)
    assert cupy.stack([total, total]).shape == (2,)


def test_dtypes_and_views(cupy):
    x = cupy.ones((2, 3), np.float32)
    assert ((2.5 * x).dtype, (x * 1j).dtype) == (np.float32, np.complex64)
    assert (x * 1j).view(np.float32).shape == (2, 6)
    assert x[1].data.ptr == x.data.ptr + 12
    assert x.astype(np.float32, order="C", copy=False).data.ptr == x.data.ptr
    assert x.T.astype(np.float32, order="C", copy=False).flags.c_contiguous
    assert_array_equal(pickle.loads(pickle.dumps(x)).get(), x.get())


def test_indexing(cupy):
    keys = cupy.asarray([0, 2, 2, 5])
    assert_array_equal(cupy.searchsorted(keys, cupy.arange(4), side="right").get(), [1, 1, 3, 3])
    assert cupy.searchsorted(keys, cupy.arange(0)).shape == (0,)
    assert int(cupy.argmax(keys == 2)) == 1
    assert_array_equal(cupy.argsort(-keys).get(), [3, 1, 2, 0])


def test_eigh_gives_a_plain_pair(cupy):
    pair = cupy.linalg.eigh(cupy.asarray([[2.0, 1], [1, 2]]))
    assert type(pair) is tuple
    assert_allclose(pair[0].get(), [1, 3])


def test_elementwise_results_are_row_major_unless_written_into_an_array(cupy):
    x = cupy.ones((3, 4)).T
    assert all(y.flags.c_contiguous for y in (2 * x, x + x, x > 0, cupy.maximum(x, 0), x[[0, 1]]))
    kept = x.astype(np.float32), cupy.zeros_like(x), cupy.add(x, x, out=cupy.empty_like(x))
    assert all(y.strides[0] < y.strides[1] for y in kept)
