"""The library's exceptions and warnings, and checks on scalar arguments."""

import importlib
import math
import numbers
import sys
import traceback
import warnings
from typing import Any


class ConvergenceError(RuntimeError):
    """An iteration stopped before it reached its tolerance.

    graphspec raises this in place of returning a result that may be wrong. The message says what to
    change.

    Examples
    --------
    >>> import graphspec as gs
    >>> try:
    ...     gs.eigenbasis(gs.laplacian(gs.graphs.path(100)), k=2, tol=1e-12).values.shape
    ... except gs.ConvergenceError as error:
    ...     print(f"no answer: {error}")
    (2,)
    """


class Refusal(ValueError):
    """One method cannot do a job, though another may. To the user it is a plain `ValueError`."""


def warn(message: str) -> None:
    """Names the user's line, since Python shows a warning only once for each line that it names."""
    outermost = 1
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe()), 1):
        if f"{frame.f_globals.get('__package__')}.".startswith("graphspec."):
            outermost = level
    warnings.warn(message, stacklevel=outermost + 1)


def real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a finite float in [low, high]."""
    if not isinstance(value, (float, int, numbers.Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {number}")
    if not low <= number <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be {allowed}, not {number:g}")
    return number


def positive(name: str, value: object, high: float = math.inf) -> float:
    """`value` as a finite float in (0, high]."""
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be greater than 0, not {value}")
    return real(name, value, 0, high)


def integer(name: str, value: object, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. Use the result: NumPy's own integers wrap round."""
    if not isinstance(value, (int, numbers.Integral)) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    real(name, value, low, high)
    return int(value)


def optional_import(module: str, extra: str) -> Any:
    """A module that one of our extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]} ({error}). Install it with pip, or run "
            f'pip install ".[{extra}]" in the graphspec folder'
        ) from None


def one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
