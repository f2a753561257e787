"""Filters as Chebyshev series. The method is in method.py, and what it builds in form.py."""
