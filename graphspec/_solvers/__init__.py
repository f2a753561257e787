"""What needs only a matrix: recurrences, Lanczos, and the solver of linear systems.

To solve, state a `System` (systems.py) and give it to a `Solver` (solver.py).
"""
