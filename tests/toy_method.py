"""A method for filters that the library does not have: on a ring, the Fourier transform."""

import numpy as np

from graphspec._errors import Refusal
from graphspec._filters.certificate import proven
from graphspec._filters.form import Form
from graphspec._filters.sampling import sample

NAME = "fourier"


def estimate(job):
    return job.costs.passes(np.log2(job.L.matrix.n))


def build(job, budget):
    n = job.L.matrix.n
    x = np.random.default_rng(0).standard_normal(n)
    if not np.allclose(job.L @ x, 2 * x - np.roll(x, 1) - np.roll(x, -1)):
        raise Refusal("the graph is not a ring")
    return Fourier(job)


class Fourier(Form):
    method = NAME

    def __init__(self, job):
        n = job.L.matrix.n
        self._lam = 4 * np.sin(np.pi * np.arange(n) / n) ** 2
        self.table = np.stack([sample(g, self._lam) for g in job.bank])
        self.certificate = proven(job.L, np.full(len(job.bank), 1e-14), abs(self.table).max(axis=1))

    def apply(self, table, columns, dtype, backward):
        bands = np.fft.ifft(table[:, :, None] * np.fft.fft(columns, axis=-2), axis=-2).real
        return np.ascontiguousarray(bands.sum(axis=0) if backward else bands)

    def values(self, lam):
        return self.table[:, abs(lam[:, None] - self._lam).argmin(axis=1)]

    def summary(self):
        return f"{len(self._lam):,} frequencies"
