"""The *slack* is what lies between a spectrum and the bounds around it.

A response may be huge or undefined there. A fit then asks for tighter bounds.
"""

from collections.abc import Sequence

import numpy as np

from .._operators.bounds import Enclosure
from .._operators.core import USUAL_SLACK, Operator
from ..responses import Power
from .sampling import Response, sample_bank

POINTS = 17  # of a first look. A fit looks closely, and asks for tighter bounds if this one misled.
SLACKS = USUAL_SLACK, 2e-3, 5e-5  # each takes about five times the Lanczos steps of the last
HUGE = 10  # times its size on the spectrum: a response this large in the slack wastes effort
VAST = 300  # and one this large wastes more than the first Lanczos steps would take


def first_span(bank: Sequence[Response], L: Operator) -> Enclosure:
    """For a filter that is used once. Lanczos finds the low end only if the bank may need that."""
    is_solve = all(isinstance(g, Power) and g.p == -1 for g in bank)
    if is_solve and L.facts.ends == (None, None):  # the solver finds the low end for itself
        return L.discs()
    sketch = L.sketch
    if L.facts.is_laplacian or not L.facts.is_positive:
        return sketch

    def is_modest() -> bool:
        below = np.linspace(sketch.low, sketch.inner_low, POINTS)
        inside = np.linspace(sketch.inner_low, sketch.inner_high, POINTS)
        sizes = abs(sample_bank(bank, np.append(below, inside), check=False))
        peaks, scales = sizes[:, :POINTS].max(axis=1), sizes[:, POINTS:].max(axis=1)
        has_power = any(isinstance(g, Power) for g in bank)  # whose error is relative
        return bool((peaks / VAST < scales).all()) and not has_power

    return sketch if L.comm.agree("the response", is_modest) else L.outline()


def span_of_definition(bank: Sequence[Response], span: Enclosure, L: Operator) -> Enclosure:
    """These bounds, or tighter ones if a first look finds the bank undefined on them."""

    def is_finite() -> bool:
        values = sample_bank(bank, np.linspace(span.low, span.high, POINTS), check=False)
        return bool(np.isfinite(values).all())

    for slack in SLACKS[1:]:
        if L.comm.agree("the response", is_finite):
            break
        span = with_stated_ends(L.enclosure(slack), L)
    return span


def with_stated_ends(enclosure: Enclosure, L: Operator) -> Enclosure:
    """The spectrum reaches an end that the user stated, if Lanczos cannot tell the two apart."""
    stated_low, stated_high = L.facts.stated_ends
    if enclosure.low == stated_low:
        enclosure = enclosure._replace(inner_low=enclosure.low)
    if enclosure.high == stated_high:
        enclosure = enclosure._replace(inner_high=enclosure.high)
    return enclosure
