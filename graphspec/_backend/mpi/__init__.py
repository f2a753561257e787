"""One matrix over the ranks of an MPI communicator, with each rank on a CPU or a GPU."""
