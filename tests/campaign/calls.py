"""What a seed stands for: a problem, a call with default accuracy, and a check of its result.

To teach the campaign a new feature, write one function that draws a `Call`, and list it in `JOBS`.
"""

import pickle
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.fft import dstn, idstn
from scipy.sparse.csgraph import connected_components

import graphspec as gs
from graphspec import responses
from graphspec._filters.derivatives import Freedom
from graphspec._filters.derivatives.method import derivative_of
from graphspec.testing._responses import SHARP, SMOOTH, peak, placed, values_of

from .problems import maker_for

EPS, TOL, SINGLE_TOL = np.finfo(float).eps, 1e-6, 1e-4
ORACLE = 1e-9  # of max|g|·‖x‖: the error of an exact answer
FENCED_SHARE = 0.05  # of the filters


class Call(NamedTuple):
    text: str
    run: Callable  # all that is timed
    check: Callable  # from the result, triples of what is compared, its error and the error allowed


def draw(seed, make_problem=None):
    rng = np.random.default_rng(seed)
    job = rng.choice(list(JOBS), p=list(JOBS.values()))
    problem = (make_problem or maker_for(seed))(rng)
    call = job(problem, rng)
    return call._replace(text=f"{call.text} on {problem}")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def norm(x):
    return np.linalg.norm(np.ravel(x))


def mass_of(L):
    return np.ones(L.shape[0]) if L.mass is None else L.mass


def draw_signal(problem, rng):
    n = problem.operator.shape[0]
    shape, form = pick(rng, (n,), (n,), (n,), (n, 3), (n, 8)), rng.random()
    x, top = rng.standard_normal(shape), problem.values[-1] - problem.values[0]
    if form < 0.15:  # impulses, one of them at the lightest node
        x *= rng.random(shape) < 2 / n
        x[mass_of(problem.operator).argmin()] = 1
    elif form < 0.3 and top > 1e-6 * abs(problem.values[-1]):
        # With little at the low end, where most responses are largest.
        x = problem.reference(lambda lam: ((lam - problem.values[0]) / top) ** 4, x).real
    elif form < 0.4:
        x = x + 1j * rng.standard_normal(shape)
    if rng.random() < 0.2:
        x = x.astype(np.complex64 if np.iscomplexobj(x) else np.float32)
    return x


def draw_smooth(problem, rng):
    low, high = problem.values[[0, -1]]
    if low >= 0 and rng.random() < 0.12:
        return responses.power(pick(rng, -1, -1, -2, -0.5, 0.5, 2))
    if low > 0 and rng.random() < 0.15:  # it is not defined where loose bounds may reach
        return responses.Response(np.power, (pick(rng, -0.5, -1, 0.5),))
    origin, place = min(low, 0), 10 ** (-6 * rng.random() ** 1.5)
    above = problem.values[problem.values > origin + 1e-7 * (high - origin)]
    if len(above) and rng.random() < 0.7:  # at an eigenvalue, so that a band is not empty
        place = (above[int(len(above) ** rng.random()) - 1] - origin) / (high - origin)
    return placed(str(rng.choice(list(SMOOTH))), place, origin, high)


@dataclass(frozen=True)
class Spike:
    """One eigenspace, as a user would pick it out: with no knots to say where."""

    centre: float
    reach: float

    def __call__(self, lam):
        return 1.0 * (abs(lam - self.centre) < self.reach)


def draw_response(problem, rng):
    if rng.random() > 0.1:
        return draw_smooth(problem, rng)
    # A jump mostly lies among the lowest few hundred eigenvalues, as it does in practice.
    values, (low, high) = problem.values, problem.values[[0, -1]]
    rank = np.count_nonzero(values == low) + int(10 ** rng.uniform(0, 2.5))
    value, window = values[min(rank, len(values) - 1)], 1e-8 * (high - low)
    distances = np.abs(values - value)
    if rng.random() < 0.25 and not ((window / 10 < distances) & (distances < 10 * window)).any():
        return Spike(float(value), float(window))
    place = (value - low) / (high - low or 1.0)
    place = max(place, 1e-9) * rng.uniform(0.9, 1.1)
    return placed(str(rng.choice(list(SHARP))), place, low, high)


@dataclass(frozen=True)
class Fenced:
    """A response that raises a little beyond the spectrum, as an interpolated table does."""

    g: Callable
    low: float
    high: float

    @property
    def knots(self):
        return self.g.knots  # if it has none, then this has none

    def __call__(self, lam):
        if np.min(lam) < self.low or np.max(lam) > self.high:
            raise ValueError("beyond the table")
        return self.g(lam)


def draw_bank(problem, rng):
    low, high = problem.values[[0, -1]]
    if low >= 0 < high and rng.random() < 0.25:
        wavelets = pick(rng, responses.meyer, responses.mexican_hat, responses.half_cosine)
        # A band that ends on an eigenvalue, and holds no other, would be nothing but rounding.
        return wavelets(int(rng.integers(3, 7)), 1.001 * float(high))
    return [draw_response(problem, rng) for _ in range(rng.integers(2, 4))]


def allowed_error(g, problem, x, expected, tol):
    """The accuracy promise."""
    size = peak(g, problem.values) * norm(x)
    if not isinstance(g, responses.Power):
        return (tol + ORACLE) * size + np.finfo(x.dtype).tiny
    # Relative to the result, or what rounding the signal would do to it.
    rounding = 5e-13 if g.p > 0 and g.p % 1 else 16 * EPS
    return tol * norm(expected) + rounding * size + np.finfo(x.dtype).tiny


def tol_for(x):
    return SINGLE_TOL if np.finfo(x.dtype).bits == 32 else TOL


def filtering(problem, rng):
    L, is_bank = problem.operator, rng.random() < 0.25
    bank = draw_bank(problem, rng) if is_bank else [draw_response(problem, rng)]
    response, x = bank if is_bank else bank[0], draw_signal(problem, rng)
    way = pick(rng, "at once", "at once", "at once", "prepared", "pickled", "threads", "adjoint")
    if way == "adjoint" and is_bank:
        way = "prepared"
    if rng.random() < FENCED_SHARE and not (is_bank or isinstance(response, responses.Power)):
        low, high = problem.values[[0, -1]].tolist()
        margin = 0.05 * (max(-low, high) or 1)
        response = Fenced(response, low - margin, high + margin)

    def run():
        if way == "at once":
            return [gs.apply_filter(response, L, x)], None
        H = gs.prepare_filter(response, L)
        if way == "threads":  # of different widths, which may want different solvers
            with ThreadPoolExecutor(2) as pool:
                first, _ = pool.map(H.__matmul__, [x, np.ones((len(x), 4)).cumsum(axis=0) % 7])
            return [first, H @ x], H.error_bound
        applied = pickle.loads(pickle.dumps(H)) if way == "pickled" else H
        return [(applied.H if way == "adjoint" else applied) @ x], H.error_bound

    def exact(g):
        if way != "adjoint":
            return problem.reference(g, x)
        mass = mass_of(L).reshape(-1, *[1] * (x.ndim - 1))  # g(L)ᴴ = M ḡ(L) M⁻¹
        return mass * problem.reference(lambda lam: values_of(g, lam).conj(), x / mass)

    def check(outcome):
        results, error_bound = outcome
        # A filter's own figure is a promise too.
        tol = min(tol_for(x), error_bound) if error_bound and tol_for(x) == TOL else tol_for(x)
        for k, g in enumerate(bank):
            expected = exact(g)
            allowed = allowed_error(g, problem, x, expected, max(tol, ORACLE))
            for y in results:
                yield f"band {k}", norm((y[k] if is_bank else y) - expected), allowed
                yield "precision", abs(np.finfo(y.dtype).bits - np.finfo(x.dtype).bits), 0

    return Call(f"filter {response} {way}, {x.dtype}{list(x.shape)}", run, check)


def filtering_an_offset(problem, rng):
    """A constant in the null space must cost no accuracy, beyond rounding."""
    L, ones = problem.operator, np.ones(problem.operator.shape[0])
    if norm(L.tocsr() @ ones) > 1e-13 * problem.values[-1] * norm(ones):
        return filtering(problem, rng)
    g, offset = draw_response(problem, rng), 10 ** rng.uniform(4, 9)
    x = offset + rng.standard_normal(len(ones))

    def run():
        H = gs.prepare_filter(g, L)
        return H @ x, H.degree

    def check(outcome):
        y, degree = outcome
        expected = values_of(g, np.zeros(1)) * offset + problem.reference(g, x - offset)
        rounding = EPS * (1000 + 10 * degree**2) * peak(g, problem.values) * norm(x)
        allowed = allowed_error(g, problem, x - offset, expected, TOL) + rounding
        yield "result", norm(y - expected), allowed

    return Call(f"filter {g} on an offset of {offset:.1e}", run, check)


@dataclass(frozen=True)
class GuardedPower:
    """A pseudo-inverse or its like, as a user would write it."""

    p: float
    threshold: float
    shift: float
    cutoff: float = np.inf

    def __call__(self, lam):
        is_kept = (lam > self.threshold) & (lam < self.cutoff)
        with np.errstate(all="ignore"):
            return np.where(is_kept, (lam + self.shift) ** self.p, 0)


def filtering_beside_a_pole(problem, rng):
    """The response's heights under the lowest positive eigenvalue must cost no accuracy."""
    L, values = problem.operator, problem.values
    if not (L.facts.is_laplacian and values[-1] > 0):
        return filtering(problem, rng)
    tiny = float(values[values > 0][0]) * 10 ** rng.uniform(-9, -4)
    exponent = pick(rng, -1.0, -1.0, -0.5, -2.0, -5.0)
    g = GuardedPower(exponent, *pick(rng, (0, 0), (tiny, 0), (0, tiny)))
    x = draw_signal(problem, rng)
    lowest = values[values > 0][:30]
    gaps = np.flatnonzero(lowest[1:] > 1.01 * lowest[:-1])
    if len(gaps) and rng.random() < 0.25:  # truncated, in a gap among the lowest eigenvalues
        gap = rng.choice(gaps)
        threshold = float(lowest[0]) * 10 ** rng.uniform(-4, -1)
        g = GuardedPower(exponent, threshold, 0, float(lowest[gap : gap + 2].mean()))

    def check(y):
        allowed = (tol_for(x) + ORACLE) * g(values).max() * norm(x)
        yield "the result", norm(y - problem.reference(g, x)), allowed

    return Call(f"filter {g}, {x.dtype}{list(x.shape)}", lambda: gs.apply_filter(g, L, x), check)


def solving(problem, rng):
    shift = draw_shift(problem, rng)
    g, b = responses.power(-1, shift), draw_signal(problem, rng)
    method = "factor" if len(b) < 10_000 and rng.random() < 0.3 else "auto"

    def check(y):
        expected = problem.reference(g, b)
        for columns in zip(*(np.atleast_2d(part.T) for part in (b, expected, y))):
            allowed = allowed_error(g, problem, *columns[:2], tol_for(b))
            yield "a column", norm(columns[2] - columns[1]), allowed

    text = f"solve with shift={shift:.3g}, {method=}, {b.dtype}{list(b.shape)}"
    return Call(text, lambda: gs.solve(problem.operator, b, shift=shift, method=method), check)


def diagonalising(problem, rng):
    L, values = problem.operator, problem.values
    radius, k = np.abs(values).max(), min(len(values), int(10 ** rng.uniform(0, 1.8)))
    options, keys = {"k": k}, np.positive
    end = pick(rng, "lowest", "lowest", "lowest", "highest", "near")
    if end == "highest":
        options, keys = options | {"which": "highest"}, np.negative
    elif end == "near":
        near = float(rng.choice(values) + 1e-4 * radius * rng.standard_normal())
        options, keys = options | {"near": near}, lambda lam: np.abs(lam - near)
    wanted = np.sort(keys(values))
    gaps = np.diff(wanted, append=wanted[-1] + (radius or 1))
    before_gaps = 1 + np.flatnonzero(gaps > 1e-7 * radius)
    # A small problem goes on to its next gap, however many copies of a value lie before that.
    if rng.random() < 0.3 and (k in before_gaps or len(values) <= 2000):
        k = int(before_gaps[before_gaps >= k][0])
        # In the gap, or as nearly on the last value as that is known.
        cutoff = float(wanted[k - 1] + pick(rng, gaps[k - 1] / 2, 50 * EPS * radius))
        options |= {"k": None, "cutoff": -cutoff if end == "highest" else cutoff}

    def check(basis):
        yield "the number of pairs", abs(len(basis.values) - k), 0
        order = np.argsort(keys(basis.values))
        # An exact value is good to the rounding of its root. A stored diagonal is rounded too.
        oracle = 50 * EPS * (radius if values[0] else np.sqrt(radius * np.abs(basis.values[order])))
        misses = np.abs(keys(basis.values)[order] - wanted[:k]) - oracle
        yield "a value, beyond its own error bound", (misses - basis.errors[order]).max(), 0
        yield "a value", misses.max(), 1e-8 * radius
        V = basis.vectors
        residuals = np.linalg.norm(L.tocsr() @ V - V * basis.values, axis=0)
        yield "a residual", (residuals / np.linalg.norm(V, axis=0)).max(), 1.1e-8 * radius
        gram = V.conj().T @ (mass_of(L)[:, None] * V)
        yield "orthonormality", np.abs(gram - np.eye(k)).max(), TOL

    return Call(f"eigenbasis {options}", lambda: gs.eigenbasis(L, **options), check)


def interpolating(problem, rng):
    """If L y is 0 off the known nodes, then y is the interpolation of its own known values."""
    L, n = problem.operator, problem.operator.shape[0]
    if problem.values[0] < 0:
        return filtering(problem, rng)
    known = rng.random(n) < 10 ** rng.uniform(-2.5, -0.3)
    tau = pick(rng, None, None, 10 ** rng.uniform(-2, 2) / (problem.values[-1] or 1.0))
    labels = connected_components(L.tocsr() != 0, directed=False)[1]
    is_reached = np.bincount(labels, known)[labels] > 0

    # The source b = L y lies on the known nodes, and has no part in the null space.
    null = problem.reference(lambda lam: lam == 0, rng.uniform(1, 2, n))
    members = sp.csr_array((np.ones(n), (labels, np.arange(n))))
    has_null = (members @ np.abs(null) > 1e-6)[labels]
    b = known * rng.standard_normal(n)
    weighted = has_null * known * mass_of(L) * null.conj()
    amounts = members @ (weighted * b) / np.maximum(np.abs(members @ (weighted * null)), 1e-300)
    b = b - known * null * amounts[labels]
    expected = problem.reference(responses.power(-1), b) + null
    x = np.where(known, expected + (tau or 0) * b, np.nan)
    rounded = b + 4 * EPS * np.abs(b).max() * rng.standard_normal(n)
    doubt = np.abs(problem.reference(responses.power(-1), rounded) + null - expected).max()

    def run():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*no known value")
            return gs.interpolate(L, x, known, tau=tau)

    def check(y):
        yield "the nodes that are NaN", np.count_nonzero(np.isnan(y) == is_reached), 0
        allowed = (TOL + ORACLE) * np.abs(x[known]).max(initial=0) + 10 * doubt
        yield "an entry", np.abs(y - expected)[is_reached].max(initial=0), allowed

    return Call(f"interpolate from {known.sum()} nodes with tau={tau}", run, check)


def tracing(problem, rng):
    low, high = problem.values[[0, -1]]
    family = pick(rng, "heat", "tikhonov", "lowpass", "highpass", "logarithm", "inverse", "root")
    shape = placed(family, 10 ** rng.uniform(-3, 0), low, high)
    gain = pick(rng, 1.0, 1.0, 1.0, 1e200, 1e-200)
    g = shape if gain == 1 else lambda lam: gain * shape(lam)

    def check(found):
        expected = values_of(shape, problem.values).sum()
        estimate, error = found.estimate / gain, found.standard_error / gain
        yield "the trace", abs(estimate - expected), 6 * error + ORACLE * abs(expected)
        # The filter's own error counts once for each node.
        most = 0.01 * abs(expected) + TOL * peak(shape, problem.values) * len(problem.values)
        yield "its standard error", error, most

    return Call(f"trace of {gain:g} × {shape}", lambda: gs.trace(g, problem.operator), check)


def draw_shift(problem, rng):
    """One that makes the operator definite, or 0 if only its known zeros need that."""
    low, high = problem.values[[0, -1]]
    shift = (high - low or 1.0) * 10 ** rng.uniform(-9, 0) - min(low, 0)
    if low >= 0 and rng.random() < 0.5:
        return 0.0
    if low < 0:  # the matrix's own rounding limits how near to singular it may be
        shift += 1e-7 * (high - low)
    return float(shift)


def determining(problem, rng):
    shift = draw_shift(problem, rng)
    terms = problem.values[problem.values + shift > 0] + shift

    def check(found):
        expected = np.log(terms).sum()
        # An exact value is good to the rounding of its root, or else of the spectrum's radius.
        radius, is_root = np.abs(problem.values).max(), problem.values[0] >= 0
        oracle = 50 * EPS * (np.sqrt(radius / terms) if is_root else radius / terms).sum()
        allowed = 6 * found.standard_error + oracle + 100 * EPS * np.abs(np.log(terms)).sum()
        yield "the logarithm", abs(found.estimate - expected), allowed
        yield "its standard error", found.standard_error, 0.01 * abs(expected) + TOL * len(terms)

    return Call(f"logdet with shift={shift:.3g}", lambda: gs.logdet(problem.operator, shift), check)


def finding_variances(problem, rng):
    n, shift = problem.operator.shape[0], draw_shift(problem, rng)
    g = responses.power(pick(rng, -1, -1, -2, -3, -1.5) if shift else -1, shift)
    nodes = rng.integers(n, size=8)
    impulses = (np.arange(n)[:, None] == nodes).astype(float)

    def check(found):
        expected = problem.reference(g, impulses)[nodes, np.arange(8)].real
        estimates, errors = (part[nodes] for part in found)
        allowed = 6 * errors + ORACLE * peak(g, problem.values) + 1e-7 * np.abs(expected)
        yield "an entry, beyond its own error", (np.abs(estimates - expected) - allowed).max(), 0
        unit = np.abs(found.estimate).max() or 1.0
        yield (
            "the errors",
            norm(found.standard_error / unit),
            0.05 * norm(found.estimate / unit) + TOL,
        )

    return Call(f"diagonal of {g}", lambda: gs.diagonal(g, problem.operator), check)


def resisting(problem, rng):
    """Every edge of the operator's pattern, against Foster's theorem and a few solves."""
    entries = sp.triu(problem.operator.tocsr(), 1)
    if not 0 < entries.nnz < 200_000:
        return solving(problem, rng)
    A = abs(entries) + abs(entries).T
    L, pairs = gs.laplacian(A), np.transpose(entries.coords)[rng.integers(entries.nnz, size=3)]

    def check(found):
        rank = A.shape[0] - connected_components(A != 0)[0]
        yield "Foster's sum", abs((found * A).sum() / 2 - rank), TOL * rank
        by_solves = gs.effective_resistance(L, pairs)
        yield "an edge", np.abs(found[*pairs.T] / by_solves - 1).max(), 2 * TOL

    return Call("every resistance", lambda: gs.effective_resistance(L), check)


def ranking(problem, rng):
    """With some directions dropped. The residual bounds the error, and is found in long double."""
    A = sp.coo_array(abs(problem.operator.tocsr()))
    A.data *= (rng.random(A.nnz) < rng.uniform(0.3, 1)) & (A.row != A.col)
    n, damping = A.shape[0], pick(rng, 0.85, 0.85, 0.5, 0.99)
    restart = pick(rng, np.ones(n), 1.0 * (np.arange(n) == rng.integers(n)), rng.random(n) ** 20)

    def check(x):
        walk = A.astype(np.longdouble)
        degrees = walk.sum(axis=1)
        followed = damping * (walk.T @ (x / np.where(degrees > 0, degrees, 1)))
        residual = followed + (1 - followed.sum()) * restart / restart.sum() - x
        yield "the ranks", float(np.abs(residual).sum()) / (1 - damping), TOL
        yield "their sum", abs(x.sum() - 1), 1e-12

    return Call(f"pagerank with damping={damping}", lambda: gs.pagerank(A, damping, restart), check)


def learning(problem, rng):
    """A response that a spline can follow is recovered, and the residual is what it claims."""
    L, (low, high) = problem.operator, problem.values[[0, -1]]
    if high - low <= 1e-6 * abs(high):
        return filtering(problem, rng)
    family, noise = pick(rng, "heat", "tikhonov"), pick(rng, 0, 0.1)
    g = placed(family, 10 ** rng.uniform(-6, 0), low, high)
    roots = np.sqrt(mass_of(L))[:, None]  # in whose norm the fit is made
    x = rng.standard_normal((L.shape[0], pick(rng, 1, 4))) / roots
    clean = problem.reference(g, x)
    size = norm(roots * clean)
    y = clean + noise * size / np.sqrt(x.size) * rng.standard_normal(x.shape) / roots

    domain = None if low == 0 else (low, high)  # since the response is stiff from the very bottom

    def check(spline):
        found = problem.reference(spline, x)
        residual = norm(roots * (found - y)) / norm(roots * y)
        yield "its residual", abs(spline.residual - residual), 2e-4 + 0.02 * residual
        by_noise = 3 * noise * np.sqrt(len(spline.weights) / x.size)
        yield "the outputs", norm(roots * (found - clean)), (0.01 + by_noise) * size

    text = f"fit_spline to {g}, {noise=}, {x.shape}"
    return Call(text, lambda: gs.fit_spline(L, x, y, domain=domain), check)


def mending(problem, rng):
    """A sheet with rows and columns of no width, and its edge held at zero. Its modes are sines."""
    side = max(2, round(problem.operator.shape[0] ** 0.5))
    counts = [int(side * rng.uniform(1, 1.4)) for _ in "xy"]
    lines = [np.sort(np.r_[: k + 2, rng.integers(1, k + 1, rng.integers(4))]) for k in counts]
    i, j = (part.ravel() for part in np.meshgrid(*lines, indexing="ij"))
    k = np.arange(len(i)).reshape(len(lines[0]), -1)
    a, b, c, d = (part.ravel() for part in (k[:-1, :-1], k[1:, :-1], k[1:, 1:], k[:-1, 1:]))
    vertices = np.c_[i, j] @ np.linalg.qr(rng.standard_normal((3, 2)))[0].T
    vertices += pick(rng, 0, 1e-13) * rng.standard_normal(vertices.shape)
    inner = (i % (counts[0] + 1) > 0) & (j % (counts[1] + 1) > 0)
    places = i[inner] - 1, j[inner] - 1
    values = np.add.outer(*(2 - 2 * np.cos(np.pi * np.arange(1, k + 1) / (k + 1)) for k in counts))
    g = pick(rng, responses.heat, responses.tikhonov)(10 ** rng.uniform(-1, 0) / values.min())
    x = rng.standard_normal(counts)

    def run():
        L = gs.mesh_laplacian(vertices, np.r_[np.c_[a, b, c], np.c_[a, c, d]])
        return gs.apply_filter(g, L.restricted(inner), x[places])

    def check(y):
        expected = idstn(g(values) * dstn(x, 1), 1)[places]
        yield "the result", norm(y - expected), (TOL + ORACLE) * g(values).max() * norm(x[places])

    return Call(f"filter {g} on a mended sheet of {counts}, as large as that", run, check)


def differentiating(problem, rng):
    """Along the matrix itself, the derivative of g is λ g′(λ)."""
    L, high = problem.operator, problem.values[-1]
    if not (L.facts.is_positive and L.coordinates.is_plain and high > 0):
        return filtering(problem, rng)
    t = 10 ** rng.uniform(-9, 5) / high
    g, along = pick(
        rng,
        (responses.heat(t), lambda lam: -t * lam * np.exp(-t * lam)),
        (responses.tikhonov(t), lambda lam: -t * lam / (1 + t * lam) ** 2),
        (responses.power(-0.5, 1 / t), lambda lam: -0.5 * lam * (lam + 1 / t) ** -1.5),
    )
    u = rng.standard_normal((L.shape[0], pick(rng, 1, 3)))

    def run():
        form, M = gs.prepare_filter(g, L)._form, L.tocsr()
        pairs = derivative_of(form, L, [g], TOL, "auto")(Freedom(True, False), u, u[None])
        return sum(np.vdot(left, M @ right) for left, right in pairs)

    def check(found):
        size = max(peak(along, problem.values), TOL * min(1, t * high) * peak(g, problem.values))
        expected = np.vdot(u, problem.reference(along, u))
        yield "the derivative", abs(found - expected), 100 * TOL * size * norm(u) ** 2

    return Call(f"differentiate {g}", run, check)


# With the share of the seeds that each gets.
JOBS = {
    filtering: 0.31,
    filtering_beside_a_pole: 0.02,
    differentiating: 0.03,
    mending: 0.03,
    learning: 0.04,
    filtering_an_offset: 0.05,
    solving: 0.13,
    diagonalising: 0.12,
    interpolating: 0.11,
    tracing: 0.05,
    determining: 0.04,
    finding_variances: 0.03,
    resisting: 0.02,
    ranking: 0.02,
}
