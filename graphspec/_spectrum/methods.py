"""The methods for eigenpairs. To add one, write its module and list it here."""

from . import components, dense, folded, gathered, hosted, null_vectors, slicing, subspace
from .job import Methods

# Each comment gives the method's name in a plan, and what it is for.
METHODS = Methods(
    # The first of these that suits is always taken. The solvers race only if none does.
    splits=[
        null_vectors,  # "null space": only a Laplacian's zeros are wanted
        components,  # "components": small ones by dense algebra, and the rest as a job of its own
    ],
    solvers=[
        hosted,  # "on the host": what a GPU would only be slower at
        dense,  # "dense": a small matrix, or a large share of the pairs
        gathered,  # "gathered": the same under MPI, where every rank solves the whole matrix
        slicing,  # "shift and invert": any part of the spectrum, if an exact factor is cheap
        subspace,  # "subspace iteration": either end of the spectrum, by products alone
        folded,  # "folded spectrum": near=, by products alone, which is slow
    ],
)
