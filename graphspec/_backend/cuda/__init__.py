"""The GPU path, through CuPy. It is imported only when a GPU is asked for."""
