"""A few of the campaign's seeds, and that it can tell each outcome from the others."""

import numpy as np
import pytest

import graphspec as gs

from .campaign import __main__ as campaign
from .campaign import calls, problems, verdicts
from .campaign.verdicts import Outcome, judge
from .campaign.workers import Worker

# These are quick, and reach every job. `make campaign` counts the refusals and the slow calls.
SEEDS = [0, 1, 3, 4, 5, *range(7, 26), 27, 28, 29, 31, *range(33, 42), 43, 44, 82, 133]
SMALLER = 20_000


def large(rng):
    return problems.large(rng, SMALLER)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make_problem", [large, problems.small, problems.union])
def test_a_random_call_is_right(monkeypatch, make_problem, seed):
    monkeypatch.setattr(verdicts, "SLOW", np.inf)  # no test depends on a clock
    call = calls.draw(seed, make_problem)
    assert judge(call)[::2] == ("right", ""), call.text


def test_those_seeds_reach_every_job():
    jobs, shares = list(calls.JOBS), list(calls.JOBS.values())
    assert {np.random.default_rng(seed).choice(jobs, p=shares) for seed in SEEDS} == set(jobs)


def test_each_verdict(monkeypatch):
    def verdict(run, error=0.0):
        return judge(calls.Call("", run, lambda _: [("it", error, 1e-6)])).verdict

    assert verdict(lambda: None) == "right"
    assert verdict(lambda: None, 2e-6) == verdict(lambda: None, np.nan) == "wrong"
    assert verdict(lambda: gs.laplacian([[0, -1], [-1, 0]])) == "refused"
    assert verdict(lambda: np.ones(2) + np.ones(3)) == verdict(lambda: 1 / 0) == "wrong"
    monkeypatch.setattr(verdicts, "SLOW", -1)
    assert (verdict(lambda: None), verdict(lambda: None, 1)) == ("slow", "wrong")


def test_the_report_and_the_exit_status(monkeypatch, capsys):
    outcomes = ["right", "refused", "slow", "right", "wrong"]
    monkeypatch.setattr(Worker, "run", lambda _, seed, limit: ("it", Outcome(outcomes[seed], 0)))
    assert campaign.main(["0", "4"]) == 0
    assert capsys.readouterr().out.endswith("2 right, 0 wrong, 1 refused, 1 slow\n")
    assert campaign.main(["3", "2"]) == 1
    assert capsys.readouterr().out.startswith("make campaign FIRST=4 COUNT=1  # wrong")


def test_a_call_that_runs_on_is_stopped_and_the_next_one_runs():
    worker = Worker()
    assert worker.run(42, limit=0)[1].verdict == "slow"  # this seed takes many seconds
    text, outcome = worker.run(2, limit=600)
    assert (text, outcome.reason) == (calls.draw(2).text, "")
    worker.process.kill()
