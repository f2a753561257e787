"""Hypothesis strategies. Every choice is listed from the plainest, so that examples shrink."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from .._errors import integer, one_of, optional_import, real
from .._operators import Operator, laplacian, magnetic_laplacian, mesh_laplacian, operator
from .._operators.core import require_operator
from . import _graphs, _responses

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

KINDS = *_graphs.LAPLACIANS, "mesh", "shifted", "float32"
DTYPES = "float64", "float32", "complex128", "complex64"

# Wide weights call for a reference in many digits, which is quick only on a few nodes.
USUAL_NODES, HARSH_NODES, HARSH_DECADES, MILD_DECADES = 30, 16, 12, 3
# An irrational place keeps a jump off the round eigenvalues of regular graphs.
TOP_PLACE = np.pi / 4

Draw = Callable[[Any], Any]


def graphs(
    *, min_nodes: int = 1, max_nodes: int | None = None, decades: float | None = None
) -> SearchStrategy[sp.csr_array]:
    """A Hypothesis strategy for the adjacency matrices of undirected graphs.

    It draws paths, rings, stars, trees, cliques, and random, power-law and geometric graphs. They
    may have many components, isolated nodes, self-loops, weak ties between clusters, and outliers.
    An example shrinks towards a short path with weights of 1.

    Parameters
    ----------
    min_nodes, max_nodes : int
        The fewest and the most nodes. By default the most is 30, or `min_nodes` if that is more.
    decades : float, optional
        The weights lie between 10^−decades and 1. The default is 12 on up to 16 nodes, and 3 on
        more, so that `reference` stays quick.

    Returns
    -------
    SearchStrategy
        It draws SciPy CSR arrays.

    Examples
    --------
    >>> from hypothesis import given
    >>> from graphspec import testing
    >>> @given(testing.graphs(max_nodes=10))
    ... def test_symmetry(A):
    ...     assert (A != A.T).nnz == 0
    >>> test_symmetry()
    """
    limits = _checked_limits(min_nodes, max_nodes, decades)

    def graph(draw: Draw) -> sp.csr_array:
        edges, rng = _draw_edges(draw, *limits)
        A = _with_loops(draw, _graphs.adjacency(edges), rng)
        _hypothesis().note(f"A = {_as_code(A)}")
        return A

    return _strategy(graph)


def operators(
    *,
    min_nodes: int = 1,
    max_nodes: int | None = None,
    decades: float | None = None,
    kinds: Sequence[str] = KINDS,
    device: str | None = None,
) -> SearchStrategy[Operator]:
    """A Hypothesis strategy for operators of every kind, on the graphs that `graphs` draws.

    When a test fails, Hypothesis prints the call that builds the operator.

    Parameters
    ----------
    min_nodes, max_nodes, decades : optional
        The limits on the graph, as in `graphs`.
    kinds : sequence of str
        Which to draw. "combinatorial", "normalized" and "random_walk" are the usual Laplacians.
        "mass", "signed", "magnetic" and "mesh" are the others. "shifted" is a Laplacian plus a
        positive diagonal, and "float32" is one that was built in single precision. These are the
        default, and have no negative eigenvalue beyond rounding. "indefinite" is also allowed.
    device : {"cpu", "cuda"}, optional
        Where the operators compute.

    Returns
    -------
    SearchStrategy
        It draws instances of `graphspec.Operator`.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from graphspec import testing
    >>> @settings(deadline=None)
    ... @given(testing.operators(kinds=["normalized", "random_walk"]))
    ... def test_the_spectrum(L):
    ...     assert 0 <= L.bounds[0] <= L.bounds[1] <= 2
    >>> test_the_spectrum()
    """
    limits = _checked_limits(min_nodes, max_nodes, decades)
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    for kind in kinds:
        one_of("each kind", kind, (*KINDS, "indefinite"))
    if limits[1] < 3:  # a triangle
        kinds = [kind for kind in kinds if kind != "mesh"]
    if not kinds:
        raise ValueError(
            "there is no kind of operator to draw; a mesh needs max_nodes of 3 or more"
        )

    def any_operator(draw: Draw) -> Operator:
        kind = draw(_st().sampled_from(kinds))
        build, arguments, options = _draw_call(draw, kind, *limits)
        words = [*map(_as_code, arguments), *(f"{k}={_as_code(v)}" for k, v in options.items())]
        _hypothesis().note(f"L = gs.{build.__name__}({', '.join(words)})")
        L: Operator = build(*arguments, **options, device=device)
        return L

    return _strategy(any_operator)


def responses(
    L: Operator | None = None, *, decades: float = 6, sharp: bool = True
) -> SearchStrategy[Callable[[Any], Any]]:
    """A Hypothesis strategy for responses, from gentle ones to stiff, narrow and sharp ones.

    It draws heat, Tikhonov smoothing, steps, bands, powers, logarithms, splines and a complex
    response. An example shrinks towards gentle heat.

    Parameters
    ----------
    L : Operator, optional
        The responses are scaled to its spectrum. Without it they are scaled to [0, 2], and are
        finite at every eigenvalue that is not negative.
    decades : float
        A response changes at a place that is down to 10^−decades of the way up the spectrum.
    sharp : bool
        Whether to draw responses with a jump or a kink too.

    Returns
    -------
    SearchStrategy
        It draws functions of λ.

    Examples
    --------
    >>> import numpy as np
    >>> from hypothesis import given, settings
    >>> from graphspec import testing
    >>> @settings(deadline=None)
    ... @given(testing.responses())
    ... def test_finite(g):
    ...     assert np.isfinite(g(np.linspace(0, 2, 50))).all()
    >>> test_finite()
    """
    low, high = (0.0, 2.0) if L is None else require_operator(L).bounds
    decades, st = real("decades", decades, 0, 100), _st()
    families = [*_responses.SMOOTH, *(_responses.SHARP if sharp else ())]

    def response(draw: Draw) -> Callable[[Any], Any]:
        family = draw(st.sampled_from(families))
        depth = decades * draw(st.integers(0, 24)) / 24
        return _responses.placed(family, TOP_PLACE * 10**-depth, low, high)

    return _strategy(response)


def signals(
    L: Operator, *, max_columns: int = 4, dtypes: Sequence[DTypeLike] = DTYPES
) -> SearchStrategy[np.ndarray]:
    """A Hypothesis strategy for signals on an operator's nodes.

    It draws impulses, constants, noise, noise on a large offset, and values that span many decades.
    An example shrinks towards one impulse in float64.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator that the signals are for.
    max_columns : int
        The most columns. With 0, every signal has the shape (n,).
    dtypes : list of dtype
        The floating-point types to draw from.

    Returns
    -------
    SearchStrategy
        It draws NumPy arrays of shape (n,) or (n, columns).

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> import graphspec as gs
    >>> from graphspec import testing
    >>> L = gs.laplacian(gs.graphs.path(3))
    >>> @settings(deadline=None)
    ... @given(testing.signals(L))
    ... def test_precision(x):
    ...     assert (L @ x).dtype == x.dtype
    >>> test_precision()
    """
    n, st = require_operator(L).shape[0], _st()
    max_columns = integer("max_columns", max_columns)
    if not isinstance(dtypes, list | tuple) or {np.dtype(t).name for t in dtypes} - {*DTYPES}:
        raise ValueError(f"dtypes must be a list of some of {', '.join(DTYPES)}, not {dtypes!r}")

    def signal(draw: Draw) -> np.ndarray:
        form = draw(st.sampled_from(["impulse", "constant", "noise", "offset", "decades"]))
        dtype = np.dtype(draw(st.sampled_from(dtypes)))
        columns = draw(st.integers(0, max_columns))
        shape, rng = (n, columns) if columns else (n,), _draw_generator(draw)
        x: Any = rng.standard_normal(shape)
        if form == "impulse":
            x = np.zeros(shape)
            x[draw(st.integers(0, n - 1))] = 1
        elif form == "constant":
            x = np.ones(shape)
        elif form == "offset":  # as large as leaves the noise half of the digits
            x += np.finfo(dtype).eps ** -0.5
        elif form == "decades":
            x *= 10 ** rng.uniform(-8, 8, shape)
        if dtype.kind == "c":
            x = x * np.exp(2j * np.pi * rng.random(shape))
        return np.asarray(x, dtype)

    return _strategy(signal)


def _hypothesis() -> Any:
    return optional_import("hypothesis", "testing")


def _st() -> Any:
    return optional_import("hypothesis.strategies", "testing")


def _strategy(function: Callable[[Draw], Any]) -> SearchStrategy[Any]:
    strategy: SearchStrategy[Any] = _st().composite(function)()
    return strategy


def _checked_limits(
    min_nodes: int, max_nodes: int | None, decades: float | None
) -> tuple[int, int, float | None]:
    fewest = integer("min_nodes", min_nodes, 1)
    most = (
        max(fewest, USUAL_NODES) if max_nodes is None else integer("max_nodes", max_nodes, fewest)
    )
    return fewest, most, None if decades is None else real("decades", decades, 0, 100)


def _draw_generator(draw: Draw) -> np.random.Generator:
    return np.random.default_rng(draw(_st().integers(0, 2**32 - 1)))


def _draw_decades(draw: Draw, n: int, most: float | None) -> float:
    if most is None:
        most = HARSH_DECADES if n <= HARSH_NODES else MILD_DECADES
    return float(most * draw(_st().integers(1, 4)) / 4)


def _draw_edges(
    draw: Draw, min_nodes: int, max_nodes: int, decades: float | None
) -> tuple[sp.coo_array, np.random.Generator]:
    st = _st()
    n = draw(st.integers(min_nodes, max_nodes))
    shape = draw(st.sampled_from(list(_graphs.SHAPES)))
    pieces = draw(st.sampled_from([1, 1, 1, 2, 3, max(1, n // 3)]))
    isolated = min(n, draw(st.sampled_from([0, 0, 0, 1, 2, n // 2])))
    weighting = draw(st.sampled_from(_graphs.WEIGHTINGS))
    rng = _draw_generator(draw)
    edges = _graphs.pattern(shape, n, pieces, isolated, rng)
    edges = _graphs.weighted(edges, weighting, _draw_decades(draw, n, decades), rng)
    if draw(st.booleans()):
        numbers = rng.permutation(n)
        edges = sp.coo_array((edges.data, numbers[np.array(edges.coords)]), shape=edges.shape)
    return edges, rng


def _with_loops(draw: Draw, A: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    if not draw(_st().sampled_from([False, False, False, True])):
        return A
    loops = rng.choice([0.0, 1.0], A.shape[0])
    return sp.csr_array(A + sp.diags_array(loops))


def _draw_call(
    draw: Draw, kind: str, min_nodes: int, max_nodes: int, decades: float | None
) -> tuple[Callable[..., Operator], tuple[Any, ...], dict[str, Any]]:
    """A builder, with its arguments and its options."""
    st = _st()
    if kind == "mesh":
        n = draw(st.integers(max(3, min_nodes), max_nodes))
        return mesh_laplacian, _strip(n, _draw_generator(draw)), {}
    edges, rng = _draw_edges(draw, min_nodes, max_nodes, decades)
    n = edges.shape[0]
    if kind == "signed":
        A = _graphs.adjacency(_graphs.with_signs(edges, draw(st.booleans()), rng))
        return laplacian, (A, draw(st.sampled_from(KINDS[:3]))), {"signed": True}
    if kind == "magnetic":
        q = draw(st.sampled_from([0.25, 0.1, 0.5]))
        A = _graphs.with_directions(edges, rng)
        return magnetic_laplacian, (A, q, draw(st.sampled_from(KINDS[:2]))), {}
    A = _graphs.adjacency(edges)
    if kind == "mass":
        mass = _graphs.masses(n, _draw_decades(draw, n, decades) / 2, rng)
        return laplacian, (A,), {"mass": mass}
    if kind == "float32":
        A = A.astype(np.float32)
        return operator, (sp.csr_array(sp.diags_array(A.sum(axis=1)) - A),), {}
    if kind in ("shifted", "indefinite"):
        shift = 10.0 ** -draw(st.integers(0, 6)) * (-1 if kind == "indefinite" else 1)
        spread = rng.uniform(0.1, 1, n) if draw(st.booleans()) else 1.0
        return operator, (sp.csr_array(sp.diags_array(A.sum(axis=1) + shift * spread) - A),), {}
    return laplacian, (_with_loops(draw, A, rng), kind), {}


def _strip(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A crumpled strip of triangles. The obtuse ones give some edges negative weights."""
    steps = np.arange(n)
    vertices = np.column_stack([steps, steps % 2, 0 * steps]) + rng.uniform(-0.3, 0.3, (n, 3))
    return vertices, steps[:-2, None] + np.arange(3)


def _as_code(value: Any) -> str:
    """An expression that gives the value again, with every digit."""
    if sp.issparse(value):
        entries = value.tocoo()
        places = tuple(axis.tolist() for axis in entries.coords)
        parts = entries.data.tolist(), places
        return f"scipy.sparse.csr_array({parts}, shape={value.shape}, dtype='{value.dtype}')"
    return repr(value.tolist() if isinstance(value, np.ndarray) else value)
