"""Sums over a spectrum: traces, diagonals and log-determinants. Start at estimates.py."""
