"""Large irregular problems with exact answers, as products of two small graphs.

The Cartesian product of two graphs has the eigenvalues λ + μ, with any weights, masses, signs or
phases. The tensor product has λ + μ − λμ, for the normalized and the random-walk Laplacian. Either
way, its eigenvectors are the Kronecker products of the factors'.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.linalg import svd

from .._backend import Array, Floats
from .._errors import integer, one_of
from .._operators import Operator, laplacian, magnetic_laplacian, operator
from .._solvers.differences import EPS
from .._types import MatrixLike, Rng
from . import _graphs
from ._reference import Spectrum, dense_signal
from ._responses import values_of

KINDS = *_graphs.LAPLACIANS, "ready-built", "shifted", "indefinite"
MAX_NODES, MAX_FACTOR_NODES = 100_000, 700
# The answers are good to about 1e-16 times the square root of the range of the eigenvalues, or of
# the masses. These limits keep that near 1e-10.
FIRST_DECADES, SECOND_DECADES = (2, 4, 6, 10), (1, 2)
JUMP = 0.1  # of the largest multiplier
ZERO = 1e-13  # of the largest singular value: a smaller one is the rounding of 0


class LargeProblem:
    """A large operator whose spectrum is known exactly. Make one with `large_problem`.

    Attributes
    ----------
    operator : Operator, shape (n, n)
        The operator to test with.
    values : ndarray, shape (n,)
        All its eigenvalues, in ascending order.

    Examples
    --------
    >>> from graphspec import testing
    >>> problem = testing.large_problem(0, kind="normalized")
    >>> problem.values.shape == problem.operator.shape[:1], float(problem.values[0])
    (True, 0.0)
    """

    __signature__ = inspect.Signature()  # users never call the constructor

    def __init__(
        self, L: Operator, table: Floats, first: Spectrum, second: Spectrum, description: str
    ) -> None:
        """`table` holds the eigenvalues, with a row for each of the first factor's."""
        self.operator, self.values = L, np.sort(table, axis=None)
        self._table, self._first, self._second = table, first, second
        self._description = description

    def reference(
        self, g: Callable[[Any], Any] | Sequence[Callable[[Any], Any]], x: ArrayLike | MatrixLike
    ) -> np.ndarray:
        """g(L) x, from the eigenvectors of the two factors.

        Parameters
        ----------
        g : callable or list of callables
            The response, or a bank.
        x : sparse or dense array, shape (n, ...)
            The signal.

        Returns
        -------
        ndarray, shape (n, ...) or (bands, n, ...)
            The result in double precision.

        Raises
        ------
        ValueError
            If the response has a jump or a pole at an eigenvalue.

        Examples
        --------
        >>> import numpy as np
        >>> from graphspec import testing
        >>> problem = testing.large_problem(1)
        >>> x = np.arange(problem.operator.shape[0])
        >>> np.allclose(problem.reference(lambda lam: lam, x), problem.operator @ x, atol=1e-3)
        True
        """
        if not callable(g):
            return np.stack([self.reference(band, x) for band in g])
        signal = dense_signal(x, self._table.size)
        first, second, multipliers = self._first, self._second, values_of(g, self._table)
        sizes = np.abs(self._table)
        rounding = 50 * EPS * np.sqrt(sizes * sizes.max())
        for moved in self._table - rounding, self._table + rounding:
            changes = np.abs(values_of(g, moved) - multipliers)
            if (
                not np.isfinite(multipliers).all()
                or (changes > JUMP * abs(multipliers).max()).any()
            ):
                raise ValueError(
                    "the response has a jump or a pole within rounding of an eigenvalue, so there "
                    "is no exact answer. Move it clear of the problem's `values`"
                )
        # Each column becomes a table, with a row for each node of the first factor.
        tables = signal.reshape(len(signal), -1).T.reshape(-1, *self._table.shape)
        amounts = first.left @ tables @ second.left.T
        filtered: Array = first.right @ (multipliers * amounts) @ second.right.T
        return np.asarray(filtered.reshape(-1, len(signal)).T.reshape(signal.shape))

    def __repr__(self) -> str:
        return f"<LargeProblem: {self._description}>"


def large_problem(
    rng: Rng = None,
    *,
    min_nodes: int | None = None,
    max_nodes: int = MAX_NODES,
    kind: str | None = None,
    device: str | None = None,
) -> LargeProblem:
    """A random irregular graph that is large enough for every method, with exact answers.

    Small graphs are mostly solved by dense algebra, so they do not test the polynomial, rational
    and iterative methods. This graph is the product of two random ones, which may have hubs,
    isolated nodes, many components, weak ties and weights over ten decades. Its eigenvectors follow
    from theirs.

    Parameters
    ----------
    rng : Generator or int, optional
        The source of the randomness. The same seed gives the same problem.
    min_nodes, max_nodes : int
        The size lies between these, evenly on a logarithmic scale. The most is 100,000, and
        `min_nodes` is by default a tenth of `max_nodes`.
    kind : str, optional
        "combinatorial", "normalized", "random_walk", "mass", "signed" or "magnetic" for such a
        Laplacian. "ready-built" gives `graphspec.operator` a Laplacian's matrix, and "shifted" and
        "indefinite" add a diagonal to that. By default the kind is random.
    device : {"cpu", "cuda"}, optional
        Where the operator computes.

    Returns
    -------
    LargeProblem
        It has ``operator``, ``values`` and ``reference(g, x)``.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> from graphspec import testing
    >>> problem = testing.large_problem(0, kind="normalized")
    >>> g, x = gs.responses.heat(3), np.cos(np.arange(problem.operator.shape[0]))
    >>> error = gs.apply_filter(g, problem.operator, x) - problem.reference(g, x)
    >>> bool(np.linalg.norm(error) <= 1e-6 * np.linalg.norm(x))
    True
    """
    most = integer("max_nodes", max_nodes, 1, MAX_NODES)
    fewest = max(1, most // 10) if min_nodes is None else integer("min_nodes", min_nodes, 1, most)
    one_of("kind", kind, (None, *KINDS))
    rng = np.random.default_rng(rng)
    kind = kind or str(rng.choice(KINDS))
    sizes = _factor_sizes(fewest, most, rng)
    edges, names = zip(
        _random_factor(sizes[0], FIRST_DECADES, rng), _random_factor(sizes[1], SECOND_DECADES, rng)
    )
    product = _tensor if kind in ("normalized", "random_walk") else _cartesian
    L, table, first, second = product(kind, edges, rng, device)
    return LargeProblem(L, table, first, second, f"{kind}, {names[0]} × {names[1]}")


def _factor_sizes(fewest: int, most: int, rng: np.random.Generator) -> tuple[int, int]:
    """A thin product is like a road, and a square one like a solid."""
    n = math.exp(rng.uniform(math.log(fewest), math.log(most)))
    wanted = min(MAX_FACTOR_NODES, math.sqrt(n) * 10 ** rng.uniform(0, 0.8))
    # The longer side nearest to the one wanted, of those that give a size within the limits.
    sides = np.arange(math.ceil(fewest / MAX_FACTOR_NODES), min(most, MAX_FACTOR_NODES) + 1)
    possible = sides[most // sides * sides >= fewest]
    if not len(possible):
        raise ValueError(
            f"no size from {fewest:,} to {most:,} is a product of two numbers of at most "
            f"{MAX_FACTOR_NODES}; allow a wider range of nodes"
        )
    long = int(possible[np.abs(possible - wanted).argmin()])
    short = int(np.clip(round(n / long), -(-fewest // long), most // long))
    return (long, short) if rng.random() < 0.5 else (short, long)


def _random_factor(
    n: int, spans: Sequence[int], rng: np.random.Generator
) -> tuple[sp.coo_array, str]:
    """Its edges, and a description."""
    shape, weighting = str(rng.choice(list(_graphs.SHAPES))), str(rng.choice(_graphs.WEIGHTINGS))
    pieces = int(rng.choice([1, 2, max(1, n // 6)], p=[0.8, 0.1, 0.1]))
    isolated = int(rng.choice([0, min(2, n - 1)], p=[0.8, 0.2]))
    decades = int(rng.choice(spans))
    edges = _graphs.pattern(shape, n, pieces, isolated, rng)
    name = f"{shape} of {n} ({pieces} + {isolated} parts, weights {weighting}, {decades} decades)"
    return _graphs.weighted(edges, weighting, decades, rng), name


class _Factor(NamedTuple):
    given: sp.csr_array  # the adjacency that the library is given
    weights: sp.csr_array  # the Hermitian weights that it stands for
    mass: Floats
    potential: Floats  # added to the diagonal


def _cartesian(
    kind: str, edges: Sequence[sp.coo_array], rng: np.random.Generator, device: str | None
) -> tuple[Operator, Floats, Spectrum, Spectrum]:
    q, balanced = float(rng.choice([0.25, 0.1])), bool(rng.integers(2))
    one, two = (_cartesian_factor(kind, each, q, balanced, rng) for each in edges)
    first, second = (_spectrum(each.weights, each.mass, each.potential) for each in (one, two))
    table = np.add.outer(first.values, second.values)
    A = sp.csr_array(
        sp.kron(one.given, sp.diags_array(two.mass)) + sp.kron(sp.diags_array(one.mass), two.given)
    )
    if kind == "magnetic":
        return magnetic_laplacian(A, q, device=device), table, first, second
    if kind in ("combinatorial", "mass", "signed"):
        mass = np.kron(one.mass, two.mass) if kind == "mass" else None
        L = laplacian(A, mass=mass, signed=kind == "signed", device=device)
        return L, table, first, second
    shift = -rng.uniform(0.01, 0.6) * table.max() if kind == "indefinite" else 0.0
    diagonal = A.sum(axis=1) + np.add.outer(one.potential, two.potential).ravel() + shift
    return operator(sp.diags_array(diagonal) - A, device=device), table + shift, first, second


def _cartesian_factor(
    kind: str, edges: sp.coo_array, q: float, balanced: bool, rng: np.random.Generator
) -> _Factor:
    n = edges.shape[0]
    given = weights = _graphs.adjacency(edges)
    mass, potential = np.ones(n), np.zeros(n)
    if kind == "signed":
        given = weights = _graphs.adjacency(_graphs.with_signs(edges, balanced, rng))
    elif kind == "magnetic":
        given = _graphs.with_directions(edges, rng)
        turns = q * np.sign((given - given.T).toarray())
        weights = sp.csr_array(weights.toarray() * np.exp(2j * np.pi * turns))
    elif kind == "mass":
        mass = _graphs.masses(n, rng.uniform(0, 3), rng)
    elif kind == "shifted":  # as in a Gaussian field's precision, with a few nodes observed
        potential = 10 ** rng.uniform(-5, -1) + 10 * (rng.random(n) < 0.02)
    return _Factor(given, weights, mass, potential)


def _tensor(
    kind: str, edges: Sequence[sp.coo_array], rng: np.random.Generator, device: str | None
) -> tuple[Operator, Floats, Spectrum, Spectrum]:
    factors, spectra = [], []
    # Loops keep the first factor's spectrum clear of 2, where λ + μ − λμ would cancel. A lone node
    # needs one too, since the formula holds only where every degree is positive.
    for each, laziness in zip(edges, (rng.uniform(0.1, 1), 0.0)):
        W = _graphs.adjacency(each)
        degrees = W.sum(axis=1)
        loops = np.where(degrees > 0, laziness * degrees, 1.0)
        factors.append(W + sp.diags_array(loops))
        spectrum = _spectrum(W, degrees + loops, 0 * degrees)
        if kind == "normalized":
            root = np.sqrt(degrees + loops)
            spectrum = Spectrum(
                spectrum.values, spectrum.right * root[:, None], spectrum.left / root
            )
        spectra.append(spectrum)
    first, second = spectra
    lam, mu = first.values[:, None], second.values
    L = laplacian(sp.kron(*factors, format="csr"), kind, device=device)
    return L, lam + mu - lam * mu, first, second


def _spectrum(weights: sp.csr_array, mass: Floats, potential: Floats) -> Spectrum:
    """Of M⁻¹(D − W + diag(potential)), where D holds the sums of the weights' magnitudes.

    The matrix in brackets is BᴴB, where B has a row for each edge. B's singular values are the
    eigenvalues' roots, so a tiny eigenvalue keeps twice the digits that `eigh` would leave it.
    """
    edges, root = sp.coo_array(sp.triu(weights, 1)), np.sqrt(mass)
    rows, sizes = np.arange(edges.nnz), np.abs(edges.data)
    B = np.zeros((edges.nnz, len(mass)), weights.dtype)
    B[rows, edges.coords[0]] = np.sqrt(sizes)
    B[rows, edges.coords[1]] = -edges.data / np.sqrt(sizes)
    B = np.vstack([B, np.diag(np.sqrt(potential))]) / root
    _, singular, rotation = svd(B, full_matrices=False)
    values = np.where(singular > ZERO * singular[0], singular**2, 0.0)
    return Spectrum(values, rotation.conj().T / root[:, None], rotation * root)
