"""Foreseeing the end of an iteration from its pace."""

import math

LEAST_SHARE = 0.5  # of the work done so far: no end is believed to be nearer than this


class Forecast:
    """It notes the *excess*, which is how many times too large the error still is."""

    def __init__(self, most_share: float) -> None:
        """An iteration often speeds up, so it is given at most this times its work so far."""
        self._most_share = most_share
        self._works: list[float] = []
        self._logs: list[float] = []

    def note(self, work: float, excess: float) -> None:
        self._works.append(work)
        self._logs.append(math.log(min(excess, 1e300)))

    def share_done(self) -> float:
        start = self._logs[:2][-1]  # the very first may be infinite, beside a solution of 0
        return 1 - self._logs[-1] / start

    def work_to_come(self) -> float:
        """At the pace of the later half of the notes."""
        if not self._works:
            return 0.0
        middle, work = len(self._works) // 2, self._works[-1]
        gain = max(self._logs[middle] - self._logs[-1], 1e-9)
        foreseen = self._logs[-1] * (work - self._works[middle]) / gain
        return max(LEAST_SHARE * work, min(foreseen, self._most_share * work))
