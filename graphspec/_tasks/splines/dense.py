"""A method for reading examples: all the eigenvectors of a small graph."""

import numpy as np

from ..._backend.seam import require_memory
from ..._planning import Unsuited
from .job import FitJob, Found
from .readings import Readings

NAME = "eigenvectors"
MOST_ROWS = 10_000


def estimate(job: FitJob) -> float:
    costs = job.costs.on_host()
    if costs.nodes > MOST_ROWS:
        raise Unsuited(f"it is limited to {MOST_ROWS:,} nodes")
    return costs.eigh(costs.nodes) + costs.projection(costs.nodes) + job.seconds_to_fit


def build(job: FitJob, budget: float) -> Found:
    matrix = job.L.matrix.on_host
    require_memory(matrix, 32 * matrix.n**2, "all the eigenvectors")
    eigenvalues, vectors = np.linalg.eigh(matrix.to_dense())
    readings = Readings.of(eigenvalues, vectors.T @ job.x, vectors.T @ job.y)
    return Found(job.regression.fit(readings))
