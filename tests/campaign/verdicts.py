"""Judging one call."""

import time
import traceback
from pathlib import Path
from typing import NamedTuple

import graphspec as gs

VERDICTS = "right", "wrong", "refused", "slow"
SLOW = 10.0  # seconds


class Outcome(NamedTuple):
    verdict: str
    seconds: float
    reason: str = ""


def judge(call):
    """A call that is slow and also wrong or refused counts as that."""
    start = time.perf_counter()
    try:
        result = call.run()
    except Exception as error:
        verdict = "refused" if is_refusal(error) else "wrong"
        return Outcome(verdict, time.perf_counter() - start, f"{type(error).__name__}: {error}")
    seconds = time.perf_counter() - start
    for what, error, allowed in call.check(result):
        if not error <= allowed:
            return Outcome("wrong", seconds, f"{what} is off by {error:.2e}, beside {allowed:.2e}")
    return Outcome("slow" if seconds > SLOW else "right", seconds)


def is_refusal(error):
    """Whether graphspec raised it on purpose. Any other exception is a crash."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(place.filename).is_relative_to(Path(gs.__file__).parent)
    is_documented = isinstance(error, ValueError | MemoryError | gs.ConvergenceError)
    return is_documented and is_ours and place.line.startswith("raise")
