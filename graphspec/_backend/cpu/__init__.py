"""The compiled CPU path. Only jobs large enough to repay loading Numba import it."""
