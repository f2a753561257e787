"""Plans, and the one loop that chooses among methods: for filters, systems and eigenpairs.

A *job* says what is wanted. A *method* is a module with three names, and knows nothing of its
rivals:

``NAME``
    What a plan calls it.
``estimate(job)``
    The seconds that it would take at best, by the fixed model in `_backend/costs.py`. This must
    cost next to nothing.
``build(job, budget)``
    The result. `budget` is the estimate of the nearest rival.

Either function may *give up*, by raising one of `REASONS_TO_GIVE_UP`. The next cheapest then tries.

A method often learns its true cost only as it builds: an order of elimination shows the size of a
factor, and an iteration shows its pace. Such a `build` is a generator, and before each costly stage
it says how long it still needs, with ``budget = yield seconds``. It is resumed only while it is
still the cheapest. So no method spends much more than its nearest rival would have.

For example, a factor bids 1 s against an iteration's 3 s. Its search for an order shows 20 s, so
the iteration starts. If that later foresees 30 s, the factor is resumed where it stopped.

Three special estimates are defined below: `PREFERRED`, `LAST_RESORT` and `Provisional`.

Any other exception passes straight through. The solver of systems relies on that for `Breakdown`,
which it answers by running this loop again with fewer methods.

Under MPI, estimates must come from values on which all the ranks agree.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from types import GeneratorType
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, cast

from ._errors import ConvergenceError, Refusal

T = TypeVar("T")
Job = TypeVar("Job", contravariant=True)
Result = TypeVar("Result", covariant=True)
Stages: TypeAlias = Generator[float, float, T]  # yields estimates, is sent budgets, returns a T

REASONS_TO_GIVE_UP = Refusal, ConvergenceError, MemoryError
PREFERRED = 0.0  # the estimate of a method that is to be taken whatever its rivals' times
LAST_RESORT = 1e9  # and of one that should run only when all the others have failed


class Provisional(float):
    """What a method yields when it has finished, but a rival's result may be more accurate.

    It is the most seconds that such a rival is worth. If none finishes within that, the method is
    resumed, and returns what it has.
    """


class Unsuited(Refusal):
    """The method is not meant for such a job. A plan mentions this, and an error need not.

    The loop itself raises this if every one of its methods did.
    """


class Method(Protocol[Job, Result]):
    NAME: str

    def estimate(self, job: Job, /) -> float: ...

    def build(self, job: Job, budget: float, /) -> Result | Stages[Result]: ...


@dataclass(frozen=True)
class Plan:
    """How a filter or an eigenbasis was computed, and why the other methods lost.

    Print it to read it. The times come from a fixed model of the costs, and not from a clock.

    Attributes
    ----------
    method : str
        The method that was chosen.
    device : {"cpu", "cuda"}
        Where it computes.
    seconds : float
        The estimate by which it won, or 0 if it did not win by its time.
    detail : str
        Its size, such as a degree or a number of solves.
    rivals : tuple of (str, str)
        Each other method that was considered, and why it lost.
    parts : tuple of Plan
        The plans of any smaller jobs that it needed, such as solves or single bands.

    Examples
    --------
    >>> import graphspec as gs
    >>> plan = gs.prepare_filter(gs.responses.heat(1e8), gs.laplacian(gs.graphs.path(5000))).plan
    >>> plan.method, plan.device, plan.parts[0].method
    ('rational', 'cpu', 'exact factor')
    """

    __signature__ = inspect.Signature()  # users never call the constructor

    method: str
    device: str
    seconds: float = 0.0
    detail: str = ""
    rivals: tuple[tuple[str, str], ...] = ()
    parts: tuple[Plan, ...] = ()

    def described(self, detail: str, parts: tuple[Plan, ...]) -> Plan:
        """With what only its method knows.

        :meta private:
        """
        return Plan(self.method, self.device, self.seconds, detail, self.rivals, parts)

    def as_tree(self) -> dict[str, Any]:
        """For storing it.

        :meta private:
        """
        return vars(self) | {"parts": [part.as_tree() for part in self.parts]}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Plan:
        """:meta private:"""
        rivals, parts = map(tuple, tree["rivals"]), map(cls.from_tree, tree["parts"])
        tree = tree | {"rivals": tuple(rivals), "parts": tuple(parts)}
        return cls(**tree)

    def __str__(self) -> str:
        headline = f"{self.method} on {self.device}"
        if self.detail:
            headline += f": {self.detail}"
        if self.seconds:
            headline += f" ({_in_words(self.seconds)})"
        lines = [f"not {method}: {reason}" for method, reason in self.rivals]
        for part in self.parts:
            lines += f"with {part}".splitlines()
        return "\n  ".join([headline, *lines])


def cheapest(job: Any, methods: Sequence[Method[Any, T]], device: str) -> tuple[T, Plan]:
    """What the cheapest method that works has built, and its plan."""
    return finish(race(job, methods, device))


def finish(stages: Stages[T], budget: float = math.inf) -> T:
    """Run stages that have no rival, unless they turn out to need more than the budget."""
    try:
        seconds = next(stages)
        while seconds <= budget:
            seconds = stages.send(budget)
    except StopIteration as finished:
        outcome: T = finished.value
        return outcome
    raise Refusal(f"it is {_in_words(seconds)}, which is over the budget")


def race(job: Any, methods: Sequence[Method[Any, T]], device: str) -> Stages[tuple[T, Plan]]:
    """`cheapest` in stages, for a method that has a job of its own: ``yield from race(...)``.

    A tie goes to the method that is listed first. So while one is `PREFERRED`, those after it are
    not even asked.
    """
    entrants = [_Entrant(method, job) for method in methods]
    failures: list[Exception] = []
    while running := _bidders(entrants, failures):
        leader, *others = sorted(running, key=attrgetter("seconds"))
        outer_budget = yield leader.seconds
        leader.advance(min([outer_budget, *(other.seconds for other in others)]))
        if leader.failure:
            failures.append(leader.failure)
        elif leader.result is not None:
            rivals = tuple(entrant.verdict() for entrant in entrants if entrant is not leader)
            seconds = 0.0 if isinstance(leader.seconds, Provisional) else leader.seconds
            return leader.result, Plan(leader.name, device, seconds, rivals=rivals)
    raise _error(entrants, failures)


def _bidders(entrants: list[_Entrant[T]], failures: list[Exception]) -> list[_Entrant[T]]:
    """Those that are still running, as far as the first that is preferred."""
    running = []
    for entrant in entrants:
        if not entrant.has_bid:
            entrant.bid()
            if entrant.failure:
                failures.append(entrant.failure)
        if not entrant.failure:
            running.append(entrant)
            if entrant.seconds == PREFERRED:
                break
    return running


def as_part(stages: Stages[T], other_seconds: float, handicap: float = 1.0) -> Stages[T]:
    """Stages as part of a larger work, whose estimate is handicap · (theirs + `other_seconds`)."""
    try:
        seconds = next(stages)
        while True:
            budget = yield handicap * (seconds + other_seconds)
            seconds = stages.send(max(seconds, budget / handicap - other_seconds))
    except StopIteration as finished:
        outcome: T = finished.value
        return outcome


def least_estimate(job: Any, methods: Sequence[Method[Any, Any]]) -> float:
    """The seconds that the job would take at best, without building anything."""
    running = _bidders([_Entrant(method, job) for method in methods], [])
    return min((entrant.seconds for entrant in running), default=LAST_RESORT)


class _Entrant(Generic[T]):
    """One method's progress on one job."""

    def __init__(self, method: Method[Any, T], job: Any) -> None:
        self.name = method.NAME
        self.has_bid = False
        self.seconds = math.inf
        self.result: T | None = None
        self.failure: Exception | None = None
        self._method = method
        self._job = job
        self._stages: Stages[T] | None = None

    def bid(self) -> None:
        self.has_bid = True
        try:
            self.seconds = self._method.estimate(self._job)
        except REASONS_TO_GIVE_UP as error:
            self._give_up(error)

    def advance(self, budget: float) -> None:
        """Build until the method has a new estimate, has finished, or gives up."""
        try:
            if self._stages:
                self.seconds = self._stages.send(budget)
            elif isinstance(built := self._method.build(self._job, budget), GeneratorType):
                self._stages = built
                self.seconds = next(built)
            else:
                self.result = cast(T, built)
        except StopIteration as finished:
            self.result = finished.value
        except REASONS_TO_GIVE_UP as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        # The traceback would keep the method's arrays alive while its rivals run.
        self.failure = error.with_traceback(None)

    def verdict(self) -> tuple[str, str]:
        """Why it lost. Advice follows the first sentence of a reason, and is not needed here."""
        if self.failure:
            return self.name, " ".join(str(self.failure).split()).partition(". ")[0]
        if not self.has_bid:
            return self.name, "not timed, since a rule picks the chosen method for such a job"
        if isinstance(self.seconds, Provisional):
            return self.name, "it finished, but was less accurate"
        return self.name, _in_words(self.seconds)


def _error(entrants: Sequence[_Entrant[Any]], failures: list[Exception]) -> Exception:
    """One error from all the reasons, which are in the order in which they were found."""
    telling = [error for error in failures if not isinstance(error, Unsuited)] or failures
    reasons: dict[str, str] = {}  # with the first method that gave each
    for entrant in entrants:
        if entrant.failure in telling:
            reasons.setdefault(str(entrant.failure), entrant.name)
    if len(reasons) == 1:
        return telling[0]
    lines = [f"{name}: {reason}".replace("\n", "\n  ") for reason, name in reasons.items()]
    message = "\n  ".join(["no method can do this:", *lines])
    for error in telling:
        if isinstance(error, MemoryError):
            return MemoryError(message)
        if isinstance(error, ConvergenceError):
            return ConvergenceError(message)
    return Unsuited(message) if isinstance(telling[0], Unsuited) else Refusal(message)


def _in_words(seconds: float) -> str:
    if seconds >= LAST_RESORT:
        return "a last resort"
    if seconds >= 100:
        return f"estimated at {seconds:,.0f} s"
    if seconds >= 0.1:
        return f"estimated at {seconds:.2g} s"
    return f"estimated at {1000 * seconds:.2g} ms"
