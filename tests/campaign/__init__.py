"""Seeded random calls on large problems, checked against exact answers. Run `make campaign`."""
