"""Living in a user's process: threads, forks, Ctrl-C, imports and the disk cache."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec._backend import machine, tall, threads

from ..oracles import noise, run_python

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")
SETUP = """
import numpy as np, graphspec as gs
from benchmarks import data
L, x = gs.laplacian(data.grid(300), "normalized"), np.ones((90_000, 8))
H = gs.ChebyshevFilter(gs.responses.heat(10), L)
y = H @ x
"""


@pytest.fixture
def limit_threads():
    yield gs.set_num_threads
    gs.set_num_threads(None)


def test_same_bits_from_any_number_of_callers_and_threads(limit_threads):
    A, x = data.nearest_neighbours(20_000), noise(20_000, 5)
    bank = [gs.responses.heat(1), gs.responses.tikhonov(1)]
    limit_threads(1)
    expected = gs.apply_filter(bank, gs.laplacian(A), x)
    limit_threads(None)
    L = gs.laplacian(A)
    with ThreadPoolExecutor(6) as pool:
        for y in pool.map(lambda _: gs.apply_filter(bank, L, x), range(12)):
            assert_array_equal(y, expected)


def test_thread_limits(monkeypatch, limit_threads):
    monkeypatch.setenv("GRAPHSPEC_NUM_THREADS", "1")
    assert gs.get_num_threads() == 1
    limit_threads(10_000)
    assert gs.get_num_threads() == machine.allowed_cpus()
    limit_threads(None)
    monkeypatch.setenv("GRAPHSPEC_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="positive integer"):
        gs.get_num_threads()


@pytest.mark.parametrize(("text", "cpus"), [("150000 100000\n", 2), ("max 100000\n", None)])
def test_container_quota(monkeypatch, tmp_path, text, cpus):
    (tmp_path / "cpu.max").write_text(text)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    assert machine._quota.__wrapped__() == cpus


@posix
def test_fork_while_another_thread_filters():
    script = """
import multiprocessing, threading
def same(_):
    return (H @ x == y).all()
threading.Thread(target=lambda: [H @ x for _ in range(20)]).start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(all(pool.map(same, range(4))))
"""
    assert run_python(SETUP + script) == "True"


@posix
def test_interrupt_ends_a_job_of_many_minutes_and_leaves_no_damage():
    script = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
endless = gs.ChebyshevFilter.from_coefficients(np.ones(30_000), L)
wide = np.ones((90_000, 512))
H @ wide[:, :32]
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    endless @ wide
except KeyboardInterrupt:
    print((H @ x == y).all())
"""
    assert run_python(SETUP + script, timeout=120) == "True"


def test_a_bank_uses_no_memory_after_it_is_freed():
    """With this setting glibc unmaps most of what is freed, so a stale address is a crash."""
    script = """
import numpy as np, graphspec as gs
from benchmarks import data
L = gs.laplacian(data.grid(100))
for bands in 8, 100:
    c = np.random.default_rng(0).normal(size=(bands, 31))
    y = gs.ChebyshevFilter.from_coefficients(c, L) @ np.ones(10_000)
    print(np.allclose(y.T, c @ (-1.0) ** np.arange(31)), end=" ")
"""
    assert run_python(script, env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "0"}) == "True True"


def test_small_jobs_load_nothing_heavy():
    script = """
import sys, numpy as np, graphspec as gs
from benchmarks import data
L = gs.laplacian(data.grid(55))
gs.apply_filter(gs.responses.heat(5), L, np.ones((55**2, 4))), gs.lambda_max(L)
slow = {"numba", "cupy", "pandas", "matplotlib", "torch", "mpi4py", "scipy.optimize"}
print(slow & set(sys.modules))
"""
    assert run_python(script) == "set()"


def test_a_second_process_compiles_nothing():
    run_python(SETUP)
    log = run_python(SETUP, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert "data loaded" in log
    assert "data saved" not in log


def test_a_call_does_not_wait_for_another_threads_compiling():
    u = noise(tall.TALL, 4)
    expected = tall.inner(u, u)
    with ThreadPoolExecutor(1) as pool, threads.COMPILING:
        assert_array_equal(pool.submit(tall.inner, u, u).result(timeout=30), expected)


@posix
def test_fork_while_another_thread_imports_kernels():
    script = """
import os, sys, threading, time
from graphspec._backend.threads import loading_kernels
entered = threading.Event()
def load():
    with loading_kernels():
        entered.set(), time.sleep(0.2)
        import graphspec._backend.cpu.engine
threading.Thread(target=load).start()
entered.wait()
if not os.fork():
    with loading_kernels():
        os._exit(hasattr(sys.modules["graphspec._backend.cpu.engine"], "CompiledEngine"))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(script, timeout=120) == "1"
