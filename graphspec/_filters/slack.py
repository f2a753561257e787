"""The *slack* is what lies between a spectrum and the bounds around it.

A response may be huge or undefined there. A fit then asks for tighter bounds.
"""

from .._operators.bounds import Enclosure
from .._operators.core import USUAL_SLACK, Operator

SLACKS = USUAL_SLACK, 2e-3, 5e-5  # each takes about five times the Lanczos steps of the last
HUGE = 10  # times its size on the spectrum: a response this large in the slack wastes effort


def with_stated_ends(enclosure: Enclosure, L: Operator) -> Enclosure:
    """The spectrum reaches an end that the user stated, if Lanczos cannot tell the two apart."""
    stated_low, stated_high = L.facts.stated_ends
    if enclosure.low == stated_low:
        enclosure = enclosure._replace(inner_low=enclosure.low)
    if enclosure.high == stated_high:
        enclosure = enclosure._replace(inner_high=enclosure.high)
    return enclosure
