"""Timings beside the peers. Run each with `python -m benchmarks.NAME`."""
