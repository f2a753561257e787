"""What work takes on a GPU. These figures are a model of an H100, and no card has confirmed them.

A launch takes 5 µs and a wait 20 µs. Memory moves at 2.5 TB/s on the card, and at 20 GB/s to it.
"""

from ..costs import Costs
from ..rates import NANOSECOND, Rates

RATES = Rates(
    call=12_000 * NANOSECOND,  # a launch, with Python's share
    entry=0.005 * NANOSECOND,
    entry_by_column=0.004 * NANOSECOND,
    number=0.008 * NANOSECOND,
    multiplication=0.0002 * NANOSECOND,
    wait=20_000 * NANOSECOND,
    transferred_byte=0.05 * NANOSECOND,
    steps_between_checks=32,
    prepared_calls=50,
)
LAUNCHES_IN_A_CG_STEP = 8  # there are five, but they take more of Python's time than a product does


class GpuCosts(Costs):
    """The lesser of a launch and its work is hidden by the greater, but they are simply added."""

    __slots__ = ()

    def product(self, steps: float = 1) -> float:
        rates = self.rates
        return rates.call + self.entries * (rates.entry + rates.entry_by_column * self.columns)

    def cg_step(self) -> float:
        return self.product() + self.passes(LAUNCHES_IN_A_CG_STEP - 1)

    def eigh(self, rows: float) -> float:
        """Nothing is known of cuSOLVER's speed, so it is taken to be LAPACK's."""
        return self.on_host().eigh(rows)
