"""Sparse factors: orders of elimination, our exact and approximate factors, and SciPy's."""
