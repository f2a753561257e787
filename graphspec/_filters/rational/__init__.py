"""Filters as rational functions. The method is in method.py, and what it builds in form.py."""
