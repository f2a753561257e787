"""Property tests for spectral filters: strategies, independent references, and identities.

The strategies need Hypothesis, and `reference` needs mpmath on the harshest operators. Both come
with ``pip install ".[testing]"``, and neither is loaded until it is used.
"""

from ._identities import check_identities
from ._products import LargeProblem, large_problem
from ._reference import reference
from ._strategies import graphs, operators, responses, signals

__all__ = [
    "LargeProblem",
    "check_identities",
    "graphs",
    "large_problem",
    "operators",
    "reference",
    "responses",
    "signals",
]
