"""Learning a spline response from examples. fit.py is the way in."""
