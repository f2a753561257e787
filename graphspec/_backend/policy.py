"""Every threshold by which an engine, an order, a factor or a solver is chosen."""

from dataclasses import dataclass

from . import machine


@dataclass(frozen=True)
class Policy:
    """A backend carries one, so a test can steer a small graph onto what large ones get."""

    # A job is entries × columns × steps, and SciPy takes about a nanosecond for each. Loading the
    # kernels takes half a second, so they serve long jobs, and most jobs on large graphs. A small
    # graph is often all that a script has, so its job must repay that time alone.
    long_job: float = 30_000_000
    short_job: float = 800_000
    small_graphs_job: float = 10  # times a long job
    dense_entries: float = 0.25  # of n²: from so many entries, BLAS is quicker on wide blocks
    large_graph: int = 30_000  # entries
    usual_steps: int = 400  # of an iteration that cannot tell its length in advance
    training_calls: int = 100  # a layer is applied again and again

    # An order costs what it saves in so many steps on one column. On a GPU, None asks a model.
    steps_to_reorder: float = 50
    gpu_steps_to_reorder: float | None = None

    # The CPU kernels' tasks, in entries × cache lines in a row.
    smallest_task: int = 16_000  # less is not worth a hand-over
    smallest_job: int = 400_000  # times steps: less is done before another thread wakes
    largest_task: int = 50_000_000  # short enough to answer Ctrl-C
    smallest_level: int = 512  # rows
    deepest: int = 32  # steps in a round
    cache: int | None = None  # bytes for each thread, in place of the machine's
    tile_lines: int | None = None  # in place of what fits that cache

    hands_over: bool = True  # whether a GPU may leave a whole job to the host
    # Entries of the graph and the features: an epoch on fewer is over before it could be launched.
    small_training: int = 150_000
    halo_share: float = 0.1  # of a rank's rows: the most that it copies, to exchange less often

    # A sparse signal is filtered on balls around its entries, so many nodes and entries at once,
    # until a ball holds this share of the graph.
    ball_budget: int = 1 << 21
    ball_share: float = 0.125

    dense_bounds: int = 64  # nodes: up to so many, a dense solver finds the spectrum's ends
    dense_nodes: int = 500  # the largest component that goes to a dense solver without a thought
    rescued_nodes: int = 4000  # and the largest for which one is worth it, to sharpen values
    dense_share: float = 0.2  # of the nodes: an iteration finds no more eigenpairs than this

    # A graph is flat from so many nodes, if its levels' width squared is within a multiple of them.
    flat_nodes: int = 5000
    flatness: float = 16
    small_factor: int = 200_000  # entries: such a graph is worth trying, flat or not
    usual_fill: float = 12  # times the matrix's entries: the least to expect on any other graph
    most_work: float = 4e12  # multiplications: the most for one that is the last resort
    sparsifying: float = 150  # nanoseconds for each entry, to make an approximate factor
    hub_spread: float = 2  # how readily the block solver scales by the diagonal: 0 is always
    few_pairs: float = 1500  # the most eigenpairs that a filter on a large graph may go through
    small_graph: int = 2500  # rows
    plain_nodes: int = 500  # up to so many, a filter takes even the largest component as dense
    tabulating: float = 0.03  # seconds: the most to spend on multiplying a prepared filter out
    fused_entries: int = 100_000  # under so many, all of Lanczos's steps are one kernel's

    def least_job_to_compile(self, rows: int, entries: float) -> float:
        if rows <= self.small_graph:
            return self.small_graphs_job * self.long_job
        return self.short_job if entries >= self.large_graph else self.long_job

    def cache_per_thread(self, threads: int) -> int:
        return self.cache or machine.cache_per_thread(threads)
