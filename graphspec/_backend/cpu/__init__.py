"""The compiled CPU path. Only jobs large enough to repay loading Numba import it."""

from importlib import import_module

from ..threads import uninterrupted

# Numba cannot be imported again after half an import. It sets up the rest at its first decorator.
_FIRST_USE = uninterrupted(lambda: import_module("numba").njit(lambda: None))
