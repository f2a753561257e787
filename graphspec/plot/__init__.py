"""Pictures, on Matplotlib. Each function draws on `ax` or on a new figure, and returns the axes."""

from ._curves import history, response
from ._layout import layout
from ._signals import signal

__all__ = ["history", "layout", "response", "signal"]
