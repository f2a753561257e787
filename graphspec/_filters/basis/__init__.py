"""Filters through eigenvectors. The methods are dense.py, few_pairs.py and components.py."""
