"""Ctrl-C at any moment leaves nothing broken. A hang is the likely failure, so each is a script."""

import signal
import textwrap

import pytest

from ..oracles import run_python

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
SETUP = """
import itertools, os, random, signal, sys, threading, time, weakref
import numpy as np
from graphspec._backend import threads

os.cpu_count = threads.allowed_cpus = lambda: 4
threads._pool = threads._Pool()
threads.set_num_threads(4)
random.seed(0)
shots = 0

def interrupt(*_):
    global shots
    if shots:
        shots -= 1
        raise KeyboardInterrupt

def interrupted(call, within, times=1):
    '''Repeat a call until it has been interrupted, once or twice in quick succession.'''
    global shots
    try:
        try:
            shots = times
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, within), 5e-5)
            while shots == times:
                call()
        finally:
            shots = 0
    except KeyboardInterrupt:
        shots = 0
    except RuntimeError as error:  # Python 3.11 wraps whatever is raised in a `__set_name__`
        shots = 0
        if not ("__set_name__" in str(error) and isinstance(error.__cause__, KeyboardInterrupt)):
            raise
    signal.setitimer(signal.ITIMER_REAL, 0)

signal.signal(signal.SIGALRM, interrupt)
inside, numbers = [], set()

def fill():
    out = np.zeros(6)
    def chunk(start, stop):
        if threads.number():
            inside.append(start)
            time.sleep(1e-4)
            inside.pop()
        else:
            time.sleep(0)
        numbers.add(threads.number())
        out[start] += 1
    threads.for_chunks(chunk, 6, threads.CHUNK_BYTES)
    return out
"""


def run(script):
    return run_python(SETUP + textwrap.dedent(script), timeout=120)


def test_no_helper_outlasts_an_interrupted_call():
    script = """
    for k in range(3000):
        interrupted(fill, 5e-4, times=1 + k % 2)
        assert not inside
        assert (fill() == 1).all()
    print(sorted(numbers))
    """
    assert run(script) == "[0, 1, 2, 3]"


def test_an_interrupt_before_each_bytecode_of_the_pool():
    script = """
    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode" and next(countdown) == 0:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename == threads.__file__ else None

    for call in fill, lambda: threads.uninterrupted(fill):
        for moment in itertools.count():
            threads._pool, countdown = threads._Pool(), itertools.count(-moment)
            try:
                sys.settrace(trace)
                call()
                sys.settrace(None)
                break
            except KeyboardInterrupt:
                assert not inside
                assert (call() == 1).all()
        print(moment > 50, end=" ")
    print(max(numbers))
    """
    assert run(script) == "True True 3"


def test_filters_give_the_same_bits_after_interrupts_from_the_first_call_on():
    script = """
    import graphspec as gs
    from benchmarks import data
    L = gs.laplacian(data.grid(100), "normalized")
    x = np.random.default_rng(0).normal(size=(10_000, 8))
    assert "numba" not in sys.modules
    for _ in range(20):  # these land in importing and compiling
        interrupted(lambda: gs.ChebyshevFilter.from_coefficients(np.ones(12), L) @ x, 0.05)
    H = gs.ChebyshevFilter.from_coefficients(np.ones(12), L)
    first = H @ x
    for k in range(500):
        interrupted(lambda: H @ (3 * x), 2e-3, times=1 + k % 2)
        assert (H @ x == first).all()
    threads.set_num_threads(1)
    print((gs.ChebyshevFilter.from_coefficients(np.ones(12), L) @ x == first).all())
    """
    assert run(script) == "True"


def test_an_interrupt_anywhere_in_importing_a_module_of_kernels():
    script = """
    import graphspec as gs
    from benchmarks import data
    L, x = gs.laplacian(data.grid(100), "normalized"), np.ones((10_000, 8))
    H = gs.ChebyshevFilter.from_coefficients(np.ones(12), L)
    threads.loading_kernels()
    before = set(sys.modules)

    def load():
        with threads.loading_kernels():
            from graphspec._backend.cpu import engine

    for _ in range(200):
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in sys.stdlib_module_names:  # to print an ignored interrupt
                continue
            assert name.startswith("graphspec."), name  # no part of Numba is left to import
            vars(sys.modules["graphspec._backend.cpu"]).pop(name.rpartition(".")[2], None)
            del sys.modules[name]
        interrupted(load, 0.01)
    plain = gs.ChebyshevFilter.from_coefficients(np.ones(12), L) @ x[:, 0]
    print(np.allclose(H @ x, plain[:, None]), "graphspec._backend.cpu.engine" in sys.modules)
    """
    assert run(script) == "True True"


def test_compiling_after_an_import_was_interrupted():
    script = """
    import _imp
    _imp.acquire_lock()  # as importlib does just before its `try`
    print(threads.uninterrupted(lambda: __import__("colorsys").__name__))
    """
    assert run(script) == "colorsys"


def test_a_helper_that_is_left_behind_keeps_its_block():
    script = """
    from graphspec._backend.pool import Pool
    allocator, entered, go = Pool(), threading.Event(), threading.Event()

    def fail():
        raise TimeoutError  # as a signal handler might, during the clean-up

    def call():
        block = allocator.empty((1 << 20,), "u1")
        def work():
            if threads.number():
                entered.set(), go.wait(), block.fill(1)
            else:
                entered.wait(), fail()
        threads.together(work, fail, 2)

    try:
        call()
    except TimeoutError:
        pass
    other = allocator.empty((1 << 20,), "u1")
    other.fill(0)
    left = threads._pool._jobs[1]
    go.set(), left._close()
    print(other.any())
    """
    assert run(script) == "False"


def test_a_helpers_error_reaches_the_caller_and_the_pool_holds_no_block():
    script = """
    import gc
    gc.disable()
    for error in None, ValueError, SystemExit:
        def call(block):
            helped = threading.Event()
            def work():
                if not threads.number():
                    return helped.wait()
                block.fill(1), helped.set()
                if error:
                    raise error
            threads.together(work, helped.set, 4)
        block = np.zeros(3)
        alive = weakref.ref(block)
        try:
            call(block)
        except BaseException as caught:
            print(type(caught).__name__, end=" ")
        del block
        assert alive() is None
    """
    assert run(script) == "ValueError SystemExit"


@pytest.mark.parametrize("before", ["pass", "fill()"])
def test_calls_while_the_interpreter_exits(before):
    script = f"""
    import atexit
    class Last:
        def __del__(self):
            os.write(1, b"%d " % threads.uninterrupted(fill).sum())
    {before}
    atexit.register(Last)
    sys.last_value = Last()  # cleared when other threads can no longer run
    """
    assert run(script) == "6 6"


def test_calls_when_no_thread_can_start():
    script = """
    def refuse(*_):
        raise RuntimeError("can't start new thread")
    threads.start_new_thread = refuse
    print(threads.uninterrupted(fill).sum(), threads._pool.offers.qsize())
    """
    assert run(script) == "6.0 0"


def test_an_interrupt_among_the_balls_of_a_sparse_signal_stays_an_interrupt():
    script = """
    import graphspec as gs, scipy.sparse as sp
    from benchmarks import data
    H = gs.ChebyshevFilter.from_coefficients(np.ones(30), gs.laplacian(data.grid(200)))
    impulses = sp.eye_array(40_000, 200, k=-20_000)
    first = H @ impulses
    assert "graphspec._filters.polynomial.balls" in sys.modules
    for _ in range(100):
        interrupted(lambda: H @ impulses, 0.02)
    print((H @ impulses != first).nnz)
    """
    assert run(script) == "0"
