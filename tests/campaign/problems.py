"""The campaign's operators, each with its exact spectrum: large, small, or many small ones."""

import scipy.sparse as sp

from graphspec import testing
from graphspec.testing import _graphs, _products

MOST_SMALL, FEWEST_LARGE, MOST_LARGE = 2000, 3000, 100_000  # nodes
MOST_IN_A_PART = 40  # of a union's first factor


def large(rng, max_nodes=MOST_LARGE):
    return testing.large_problem(rng, min_nodes=FEWEST_LARGE, max_nodes=max_nodes)


def small(rng):
    return testing.large_problem(rng, min_nodes=1, max_nodes=MOST_SMALL)


def union(rng):
    """Small graphs of mixed shapes and sizes in one matrix, times a graph of 1 to 3 nodes."""
    largest = rng.integers(2, MOST_IN_A_PART + 1)
    sizes = rng.integers(1, largest + 1, _products.MAX_FACTOR_NODES)
    sizes = sizes[sizes.cumsum() <= _products.MAX_FACTOR_NODES * rng.uniform(0.2, 1)]
    shapes = rng.choice(list(_graphs.SHAPES), len(sizes))
    parts = [_graphs.pattern(shape, size, 1, 0, rng) for shape, size in zip(shapes, sizes)]
    weighting, decades = str(rng.choice(_graphs.WEIGHTINGS)), rng.choice(_products.FIRST_DECADES)
    first = _graphs.weighted(sp.coo_array(sp.block_diag(parts)), weighting, decades, rng)
    second, name = _products._random_factor(rng.integers(1, 4), _products.SECOND_DECADES, rng)

    kind = str(rng.choice(_products.KINDS))
    product = _products._tensor if kind in ("normalized", "random_walk") else _products._cartesian
    text = f"{len(sizes)} graphs of up to {largest} (weights {weighting}, {decades} decades)"
    return testing.LargeProblem(
        *product(kind, (first, second), rng, None), f"{kind}, {text} × {name}"
    )


def maker_for(seed):
    """By its last digit, so that any ten seeds in a row have the same mixture."""
    return {7: small, 8: small, 9: union}.get(seed % 10, large)
