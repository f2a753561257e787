"""Iterations on a matrix and its engines. They know nothing of operators or their coordinates."""
