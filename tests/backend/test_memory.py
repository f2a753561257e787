"""Blocks are used again, but never while anything can see them, and never without bound."""

import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec._backend import machine, pool, require_memory

from ..oracles import noise

N = 20_000


def prepared(kind="normalized"):
    return gs.ChebyshevFilter(gs.responses.heat(3), gs.laplacian(data.nearest_neighbours(N), kind))


def remembered():
    return [weakref.ref(raw) for raw in pool.shared().recent.values()]


@pytest.fixture(autouse=True)
def own_pool(monkeypatch):
    """An operator that another test has kept would hold the shared pool, and its blocks."""
    monkeypatch.setattr(pool, "_shared", lambda: None)


@pytest.fixture
def traced():
    """Gives the bytes in use now and at the peak, since the test began."""
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("keep", [lambda y: y, lambda y: y[5:, ::2].T, memoryview, np.ma.array])
def test_a_result_is_safe_while_any_view_of_it_lives(keep):
    H, x = prepared(), noise(N, 8)
    kept = keep(H @ x)
    expected = np.array(kept)
    for scale in range(2, 8):
        H @ (scale * x)
    del H
    assert_array_equal(kept, expected)


def test_a_result_is_an_ordinary_array():
    y = prepared() @ noise(N, 8)
    y += 1
    assert type(y) is np.ndarray
    assert_array_equal(pickle.loads(pickle.dumps(y)), y)


def test_callers_on_threads_never_share_a_block():
    H, x = prepared(), noise(N, 4)
    y = H @ x
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda k: np.array_equal(H @ (2.0**k * x), 2.0**k * y), range(40)))


@pytest.mark.parametrize("columns", [8, 128])
def test_a_repeated_call_takes_no_fresh_block(columns, traced):
    H, x = prepared(), noise(N, columns)
    for _ in range(2):  # by then the operator has its final order
        H @ x
    before = traced()[0]
    tracemalloc.reset_peak()
    H @ x
    assert traced()[1] - before < x.nbytes / 4


def test_little_stays_idle_and_it_goes_with_the_operator(traced):
    H, x = prepared(), noise(N, 8)
    results = [H @ x for _ in range(12)]
    del results
    blocks = remembered()
    assert len(blocks) == pool.REMEMBERED
    y = H @ x
    del H
    assert sum(block() is not None for block in blocks) == 1
    del y
    assert all(block() is None for block in blocks)


def test_releasing_frees_what_is_idle_and_spares_results():
    H, x = prepared(), noise(N, 8)
    y = H @ x
    blocks, expected = remembered(), y.copy()
    gs.release_memory()
    assert sum(block() is not None for block in blocks) == 1
    assert_array_equal(H @ -x, -expected)
    assert_array_equal(y, expected)


def test_operators_share_one_store():
    first, second, x = prepared(), prepared(), noise(N, 16)
    first @ x
    blocks = remembered()
    second @ noise(N, 15)
    assert all(block() is None for block in blocks)


def test_no_code_runs_when_a_result_dies():
    """Python would drop a Ctrl-C that arrived during it."""
    H, calls = prepared(), []
    y = H @ noise(N, 8)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame))
    del y, H
    sys.setprofile(None)
    assert not calls


@pytest.mark.parametrize("kind", ["normalized", "random_walk"])
def test_idle_blocks_do_not_add_to_a_filters_four(kind, traced):
    H, signals = prepared(kind), [noise(N, columns) for columns in (60, 61, 62, 63, 64)]
    for x in signals:
        H @ x
    gs.release_memory()
    before = traced()[0]
    tracemalloc.reset_peak()
    for x in signals:
        H @ x
    assert traced()[1] - before < 4.1 * signals[-1].nbytes


def test_a_block_that_is_large_for_the_machine_is_not_kept(monkeypatch, traced):
    H, x = prepared(), noise(N, 8)
    monkeypatch.setattr(machine, "memory", lambda: 20 * x.nbytes)
    H @ x
    assert not remembered()


def test_a_guess_at_the_memory_refuses_nothing(monkeypatch, tmp_path):
    monkeypatch.delattr("os.sysconf")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "memory", machine.memory.__wrapped__)  # which is not cached
    L = gs.laplacian(gs.graphs.path(3))
    require_memory(L.matrix, 1 << 42, "a large job")
    assert machine.likely_memory() == machine.TYPICAL_MEMORY
    assert gs.solve(L, [1, 0, -1]) == pytest.approx([1, 0, -1])
