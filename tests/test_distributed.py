import pytest

from benchmarks import data

JOBS = "-m", "tests.mpi_jobs"


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_results_equal_the_serial_ones(mpiexec, ranks):
    mpiexec(ranks, *JOBS, "agreement")


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_new_york_roads(mpiexec, ranks):
    data.path_of("NY.gr.xz")
    mpiexec(ranks, *JOBS, "new_york")


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_deep_halos(mpiexec, ranks):
    mpiexec(ranks, *JOBS, "deep_halos")


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_eigenbases_and_other_operators(mpiexec, ranks):
    mpiexec(ranks, *JOBS, "other_operators")


def test_each_rank_on_cuda(mpiexec, cupy):
    mpiexec(2, *JOBS, "on_gpus")


def test_bad_input_on_one_rank_raises_on_all(mpiexec):
    mpiexec(2, *JOBS, "bad_input")


def test_too_little_memory_on_one_rank_raises_on_all(mpiexec):
    mpiexec(2, *JOBS, "little_memory")


def test_each_argument_of_each_function_may_be_bad_on_one_rank(mpiexec):
    mpiexec(2, *JOBS, "one_bad_argument")


def test_rows_are_matched_by_name(mpiexec):
    pytest.importorskip("pandas")
    mpiexec(2, *JOBS, "names")


def test_weak_ties(mpiexec):
    mpiexec(2, *JOBS, "weak_ties")


@pytest.mark.parametrize("how", ["killed", "raised"])
def test_a_rank_that_dies_ends_the_job(mpiexec, how):
    done = mpiexec(2, *JOBS, "death", how, check=False)
    assert done.returncode != 0
    assert done.stdout.count("ready") == 2  # and not some earlier crash
    assert ("ZeroDivisionError" in done.stderr) == (how == "raised")
    assert "survived" not in done.stdout
    assert "TIMED OUT" not in done.stdout + done.stderr
