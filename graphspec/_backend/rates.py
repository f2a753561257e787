"""What a backend takes for each unit of work, from which `costs.py` prices an operation.

The defaults were measured on two CPU cores, on grids, meshes and nearest-neighbour graphs. On a
graph with no local order, products and iterations take about twice as long, and both alike. A GPU's
are in `cuda/costs.py`.
"""

from typing import NamedTuple

NANOSECOND = 1e-9


class Rates(NamedTuple):
    """In seconds."""

    call: float = 6000 * NANOSECOND  # Python's share of one operation on a block
    entry: float = 0.07 * NANOSECOND  # of the matrix, in a long sweep that keeps it in the cache
    entry_by_column: float = 0.045 * NANOSECOND  # and for each column besides
    scipy_entry: float = 0.6 * NANOSECOND  # the same for each column, without our kernels
    number: float = 0.3 * NANOSECOND  # of a block, in one pass over it
    multiplication: float = 0.05 * NANOSECOND  # in dense algebra
    searching: float = 11 * NANOSECOND  # for components, for each entry of the matrix
    ordering: float = 45 * NANOSECOND  # for each entry of the matrix
    dissecting: float = 600 * NANOSECOND  # the same, by nested dissection
    factor_node: float = 60 * NANOSECOND  # to make a factor, beside its multiplications
    factor_entry: float = 4.5 * NANOSECOND
    factor_multiplication: float = 0.018 * NANOSECOND
    substitution_node: float = 6 * NANOSECOND  # to solve with one, for one column
    substitution_entry: float = 0.4 * NANOSECOND
    band_entry: float = 6 * NANOSECOND  # to make LAPACK's factor of a band
    # On average. SciPy's BLAS waits about 2 ms if NumPy's threads are still spinning.
    waking_blas: float = 600_000 * NANOSECOND
    band_substitution_node: float = 25 * NANOSECOND  # to solve with it, for each column
    band_substitution_entry: float = 0.16 * NANOSECOND
    superlu_hub: float = 2 * NANOSECOND  # for SuperLU's order: by entries times the longest row
    superlu_node: float = 90 * NANOSECOND  # to make its factor
    superlu_entry: float = 45 * NANOSECOND
    superlu_multiplication: float = 0.25 * NANOSECOND
    eigh_entry: float = 60 * NANOSECOND  # of a dense matrix, beside its multiplications
    sample: float = 25 * NANOSECOND  # of a response, with its share of a cosine transform
    banding: float = 50 * NANOSECOND  # for each entry, to put a factor on a GPU
    wait: float = 0.0  # for the device to finish, before the host can read a result
    transferred_byte: float = 0.0  # between the host and the device

    # Two counts follow from those.
    steps_between_checks: int = 4  # of an iteration, since a check makes the host wait
    prepared_calls: int = 4  # that a filter is taken to serve, in choosing its solver
