"""Steering small test graphs onto the engines that large graphs get."""

from graphspec._backend import host, machine
from graphspec._backend.cpu import ordering, schedule
from graphspec._operators import bounds

ENGINES = ["scipy", "compiled", "blocked"]


def use(engine, monkeypatch):
    if engine != "scipy":
        monkeypatch.setattr(bounds, "DENSE_NODES", 3)
        monkeypatch.setattr(host, "LONG_JOB", 0)
        monkeypatch.setattr(host, "SHORT_JOB", 0)
        monkeypatch.setattr(host, "STEPS_TO_REORDER", 0 if engine == "blocked" else float("inf"))
        monkeypatch.setattr(schedule, "SMALLEST_TASK", 10)
        monkeypatch.setattr(schedule, "SMALLEST_JOB", 1000)
    if engine == "blocked":
        monkeypatch.setattr(ordering, "SMALLEST_LEVEL", 1)
        monkeypatch.setattr(machine, "cache_per_thread", lambda threads: 4096)
    return "cpu"
