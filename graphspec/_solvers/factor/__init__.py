"""Sparse factors: the order of elimination, the exact factor and the approximate one."""
