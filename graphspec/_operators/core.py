"""The operator class, and its largest eigenvalue."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Backend, Floats, Matrix, Step, as_scipy, choose_backend, from_gpu
from .._errors import ConvergenceError, real
from .._solvers.facts import Facts
from .._stored import Tree
from . import stored
from .bounds import MOST_STEPS, PADDING, Enclosure, enclose, top_by_degrees
from .coordinates import PLAIN, Coordinates
from .learned import Learned
from .linear_map import LinearMap, without_small
from .matching import Matcher, as_objects
from .merged import Merged
from .restriction import restricted_facts, restricted_surface
from .signals import Space, overflow_error

F = TypeVar("F", bound=Callable[..., Any])
USUAL_SLACK = 0.05  # costs 2.5% in degree


class Operator(LinearMap):
    """An immutable sparse matrix that knows an interval holding its spectrum.

    Build one with `laplacian`, `mesh_laplacian`, `magnetic_laplacian`, `propagator` or `operator`.
    ``L @ x`` multiplies a signal of shape (n, ...), and keeps its shape and precision. An operator
    with a mass is not symmetric. SciPy's ``eigsh`` and ``cg`` take the others as they are.

    Attributes
    ----------
    shape : (int, int)
        The number of nodes, twice.
    dtype : numpy.dtype
        float64, or complex128 for a complex matrix.
    T, H : Operator
        The transpose and the conjugate transpose.
    kind : str
        A Laplacian's kind, or "mesh", "propagator" or "general".
    mass : ndarray of shape (n,), or None
        The diagonal M for which M L is symmetric. A node with no edges that was given no mass, such
        as a vertex in no face, has the largest.
    stiffness : csr_array, shape (n, n)
        The symmetric or Hermitian S for which the operator is M⁻¹S. With no mass, it is the
        operator's own matrix.
    nodes : ndarray of shape (n,), or None
        The nodes' names in the graph's order, if it had any. A Series, a DataFrame or a DataArray
        is matched to them by its index.
    device : {"cpu", "cuda"}
        Where it computes.
    bounds : (float, float)
        An interval that holds every eigenvalue. It is computed once, on first use.

    Examples
    --------
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(3))
    >>> L
    <Operator: combinatorial, 3 nodes, on cpu>
    >>> L @ [1, 0, 0]
    array([ 1., -1.,  0.])
    """

    __signature__ = inspect.Signature()  # users never call the constructor

    def __init__(
        self, kind: str, matrix: Matrix, facts: Facts, coordinates: Coordinates = PLAIN
    ) -> None:
        """For the builders alone. The library sees `matrix`, `coordinates` and `facts`."""
        single = coordinates.amplification == 1
        super().__init__(Space.of(matrix, coordinates), np.ones((1, 1)), False, single)
        self._kind = kind
        self.matrix = matrix
        self.facts = facts
        self.coordinates = coordinates
        self.backend = matrix.backend
        self.comm = matrix.comm
        self.surface: tuple[Floats, Array] | None = None  # a mesh's vertices and faces
        self.merged: Merged | None = None  # those of its vertices that count as one
        self._enclosures: dict[float, Enclosure] = {}

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def nodes(self) -> np.ndarray | None:
        return None if self._space.names is None else as_objects(self._space.names)

    def named(self, names: list[Any] | None) -> Operator:
        """For a builder, whose operator nobody else has seen yet.

        :meta private:
        """
        self._space = self._space._replace(names=names)
        return self

    def learning(self, learned: Learned | None) -> Operator:
        """For a builder too.

        :meta private:
        """
        self._space = self._space._replace(learned=learned)
        return self

    @property
    def learned(self) -> Learned | None:
        """:meta private:"""
        return self._space.learned

    def matcher(self) -> Matcher:
        """:meta private:"""
        return self._space.matcher()

    def _stored(self) -> Tree:
        return {
            "class": "Operator",
            "device": self.device,
            "kind": self.kind,
            "space": stored.of_space(self._space),
            "matrix": stored.of_matrix(self.matrix),
            "facts": stored.of_facts(self.facts),
            "surface": self.surface and dict(zip(("vertices", "faces"), self.surface)),
            "merged": self.merged and self.merged._asdict(),
        }

    @staticmethod
    def _restored(tree: Tree, device: Any) -> Operator:
        backend = choose_backend(device)
        with backend.active():
            space = stored.space(tree["space"], backend)
            parts = stored.matrix(tree["matrix"], backend), stored.facts(tree["facts"], backend)
            L = Operator(tree["kind"], *parts, space.coordinates).named(space.names)
        L.surface = tree["surface"] and (tree["surface"]["vertices"], tree["surface"]["faces"])
        L.merged = Merged(**tree["merged"]) if tree.get("merged") else None
        return L

    @property
    def device(self) -> str:
        return self.backend.name

    @property
    def mass(self) -> np.ndarray | None:
        if not self.coordinates.is_scaled:
            return None
        with self.backend.active():
            mass: Floats = from_gpu(self.coordinates.weights)[:: self.coordinates.width]
        return mass

    @property
    def T(self) -> Operator:
        adjoint = self.H
        return adjoint.seen_through(adjoint.coordinates.conjugated())

    @property
    def H(self) -> Operator:
        with self.backend.active():
            if not self.coordinates.is_scaled:
                return self
            adjoint, learned = self.seen_through(self.coordinates.adjoint()), self._space.learned
            return adjoint.learning(learned and learned.transposed())

    @property
    def stiffness(self) -> sp.csr_array:
        matrix, mass = self.tocsr(), self.mass
        if mass is not None:
            matrix.data *= mass.repeat(np.diff(matrix.indptr))
        return sp.csr_array(matrix + matrix.conj().T) / 2  # so that rounding leaves it symmetric

    def restricted(self, nodes: ArrayLike) -> Operator:
        """The operator on some of the nodes, with all the others held at zero.

        That is Dirichlet's boundary condition. It gives a drum's modes, and heat with a cold edge.

        Parameters
        ----------
        nodes : array of bool with shape (n,), or a list of nodes
            Those that stay free, by name or by position.

        Returns
        -------
        Operator
            It has a row for each of them, in the list's order, with its mass and its name.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.laplacian(gs.graphs.path(4)).restricted([1, 2]).tocsr().toarray().tolist()
        [[2.0, -1.0], [-1.0, 2.0]]
        """
        chosen = require_local(self).matcher().distinct("nodes", nodes)
        part = self.renumbered(chosen)
        rows = self.coordinates.rows_of(chosen)
        with self.backend.active():
            facts = restricted_facts(self.matrix, self.facts, rows, part.matrix)
        restricted = Operator(self.kind, part.matrix, facts, part.coordinates)
        restricted.surface = self.surface and restricted_surface(*self.surface, chosen)
        restricted.merged = self.merged and self.merged.part(chosen)
        restricted.learning(self.learned and self.learned._replace(is_whole=False))
        if self.nodes is not None:
            return restricted.named(self.nodes[chosen].tolist())
        # Numbers that are out of order serve as names, or a Series could not follow them.
        return restricted.named(chosen.tolist() if (np.diff(chosen) < 0).any() else None)

    @property
    def may_hand_over(self) -> bool:
        """Whether it is on a GPU that may leave a whole job to the host.

        :meta private:
        """
        is_on_one_card = self.device != "cpu" and not self.comm.is_distributed
        return is_on_one_card and self.matrix.policy.hands_over

    def gathered(self) -> Operator:
        """The whole of a small operator's matrix in each process, in plain coordinates.

        :meta private:
        """
        matrix = self.matrix.to_scipy()
        off = self.backend.read(matrix - sp.diags_array(matrix.diagonal()))
        whole = self.backend.matrix(self.matrix.whole(self.matrix.diagonal), off)
        return Operator(self.kind, whole, self.facts.map(self.matrix.whole))

    def renumbered(self, order: Array) -> Operator:
        """The same operator, in which node k is this one's node `order[k]`.

        :meta private:
        """
        xp = self.backend.xp
        rows = self.coordinates.rows_of(order)
        with self.backend.active():
            off = self.backend.read(as_scipy(self.matrix.off)[rows][:, rows])
            take = itemgetter(xp.asarray(rows))
            matrix = self.backend.matrix(take(self.matrix.diagonal), off)
            coordinates = self.coordinates.map(take)
            if coordinates.phases is not None:
                coordinates = coordinates._replace(phases=coordinates.phases[xp.asarray(order)])
            return Operator(self.kind, matrix, self.facts.map(take), coordinates)

    def moved_to(self, backend: Backend) -> Operator:
        """For an operator that has just been built on that backend's host.

        :meta private:
        """
        if backend.name == self.device:
            return self
        with backend.active():
            upload = backend.xp.asarray
            parts = self.facts.map(upload), self.coordinates.moved(upload)
            return Operator(self.kind, backend.adopt(self.matrix), *parts)

    @property
    def entries(self) -> int:
        """How many the matrix stores.

        :meta private:
        """
        return int(self.matrix.total_entries)

    def on_host(self) -> Operator:
        """The same operator in the host's memory. Its spectrum is enclosed only once.

        :meta private:
        """
        if self.matrix.on_host is self.matrix:
            return self
        parts = self.facts.map(from_gpu), self.coordinates.moved(from_gpu)
        other = Operator(self.kind, self.matrix.on_host, *parts)
        other._enclosures = self._enclosures
        return other

    def seen_through(self, coordinates: Coordinates) -> Operator:
        """The same matrix in other coordinates. Its spectrum is enclosed only once.

        :meta private:
        """
        if coordinates is self.coordinates:
            return self
        other = type(self)(self.kind, self.matrix, self.facts, coordinates)
        other._enclosures, other.merged = self._enclosures, self.merged
        return other.named(self._space.names).learning(self._space.learned)

    @property
    def bounds(self) -> tuple[float, float]:
        enclosure = self.enclosure()
        low, high = self.facts.stated_ends
        return enclosure.low if low is None else low, enclosure.high if high is None else high

    def tocsr(self, threshold: float = 0.0) -> sp.csr_array:
        """A SciPy copy in double precision, on the host.

        Parameters
        ----------
        threshold : float
            Entries of a smaller magnitude are left out.

        Returns
        -------
        csr_array, shape (n, n)
            The entries.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.laplacian(gs.graphs.path(2)).tocsr().toarray()
        array([[ 1., -1.],
               [-1.,  1.]])
        """
        return without_small(self._in_users_coordinates(), real("threshold", threshold, 0))

    def _in_users_coordinates(self) -> sp.csr_array:
        matrix = self.matrix.to_scipy()
        scaling = self.coordinates.map(from_gpu)
        if scaling.is_scaled:
            divisors = np.repeat(scaling.after, np.diff(matrix.indptr))
            matrix.data *= scaling.before[matrix.indices] / divisors
        if self.coordinates.phases is None:
            return matrix
        turn = sp.diags_array(from_gpu(self.coordinates.phases))
        matrix = turn @ (matrix[0::2, 0::2] + 1j * matrix[1::2, 0::2]) @ turn.conj()
        return sp.csr_array(matrix.conj() if self.coordinates.conjugates else matrix)

    def _on_sparse(self, x: sp.csc_array, threshold: float = 0.0) -> Any:
        dtype = np.result_type(x.dtype, np.complex64) if self.dtype.kind == "c" else x.dtype
        y = self.tocsr() @ x
        with np.errstate(over="ignore"):
            y = y.astype(dtype)
        if not np.isfinite(y.data).all():
            raise overflow_error(x.real.dtype)
        return without_small(y, threshold)

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        engine = self.matrix.engine(columns.shape[1], 1, repeatable=False)
        out = engine.empty(columns.shape, dtype)
        engine.step(Step(out, engine.enter(columns, dtype)))
        return engine.leave(out)[None]

    def __repr__(self) -> str:
        return f"<Operator: {self.kind}, {self.shape[0]:,} nodes, on {self.device}>"

    def read(self, x: Any) -> tuple[Any, int]:
        """A checked signal, and how many real columns it has.

        :meta private:
        """
        if sp.issparse(x) and not self.comm.is_distributed:
            return x, max(1, x.shape[-1])
        x = self._space.read(x, (self._space.rows,))
        columns = math.prod(x.shape[1:])
        if x.dtype.kind == "c":
            columns *= 2
        return x, max(1, columns)

    def outline(self) -> Enclosure:
        """The cheapest enclosure that has a tight low end. A Laplacian's takes no product.

        :meta private:
        """
        return self.sketch if self.facts.is_laplacian else self.enclosure()

    @functools.cached_property
    def sketch(self) -> Enclosure:
        """An enclosure from the entries alone, if the spectrum is known to be positive.

        :meta private:
        """
        matrix, facts = self.matrix, self.facts
        if not (facts.is_laplacian or facts.is_positive):
            return self.enclosure()
        # Each diagonal entry lies within the spectrum.
        inner_low = 0.0 if facts.is_laplacian else max(0.0, -self.comm.largest(-matrix.diagonal))
        inner_high = self.comm.largest(matrix.diagonal)
        if facts.ends[1]:
            return Enclosure(0.0, inner_low, inner_high, facts.ends[1])
        if facts.attracts:  # with no negative weight, L ⪯ 2D
            return Enclosure(0.0, inner_low, inner_high, 2 * inner_high * (1 + PADDING))
        return Enclosure(0.0, inner_low, inner_high, self.discs().high)

    def discs(self) -> Enclosure:
        """Gershgorin's enclosure.

        :meta private:
        """
        matrix, largest = self.matrix, self.comm.largest
        with self.backend.active():
            radii = self.backend.row_sums(matrix.off._replace(data=abs(matrix.off.data)))
            radii += PADDING * (radii + abs(matrix.diagonal))
            low, high = -largest(radii - matrix.diagonal), largest(matrix.diagonal + radii)
            return Enclosure(low, -largest(-matrix.diagonal), largest(matrix.diagonal), high)

    @functools.cached_property
    def _one_product_enclosure(self) -> Enclosure:
        outline = self.sketch
        if not self.facts.attracts or self.facts.ends[1] or not self.matrix.longest_row:
            return outline
        with self.backend.active():
            return outline._replace(high=min(outline.high, top_by_degrees(self.matrix, self.facts)))

    def enclosure(self, slack: float = USUAL_SLACK) -> Enclosure:
        """An enclosure whose ends are uncertain by at most this fraction of its width.

        With an infinite slack it takes one product at most, if no eigenvalue can be negative.

        :meta private:
        """
        if slack == math.inf:
            return self._one_product_enclosure
        if slack not in self._enclosures:
            stated_low, stated_high = self.facts.stated_ends
            low = -math.inf if stated_low is None else stated_low
            high = math.inf if stated_high is None else stated_high

            def enough(found: Enclosure) -> bool:
                # A stated end that is a little too tight would be ruinous, so look more closely.
                confirmed = low <= found.low and found.high <= high
                return found.within(slack if confirmed else min(slack, 1e-3))

            found = _enclose(self, enough, _steps_for(slack) // 2)
            rounding = 1e-12 * found.radius
            if found.inner_low < low - rounding or found.inner_high > high + rounding:
                raise ValueError(
                    f"bounds={self.facts.stated_ends} does not hold the spectrum, which reaches "
                    f"at least from {found.inner_low:.9g} to {found.inner_high:.9g}. "
                    "Widen bounds=, or leave an end as None to have it computed"
                )
            self._enclosures[slack] = Enclosure(*np.clip(found, low, high).tolist())
        return self._enclosures[slack]


def require_operator(L: object) -> Operator:
    if not isinstance(L, Operator):
        raise TypeError(
            f"expected an operator, not {type(L).__name__}: use gs.laplacian(A) for an adjacency, "
            "or gs.operator(M) for a Laplacian or other symmetric matrix that is already built"
        )
    return L


def on_its_device(function: F) -> F:
    """For a public function of an operator: checks that it is one, and selects its device."""

    @functools.wraps(function)
    def entered(L: Operator, *arguments: Any, **options: Any) -> Any:
        with require_operator(L).backend.active():
            return function(L, *arguments, **options)

    return cast(F, entered)


def require_local(L: object) -> Operator:
    operator = require_operator(L)
    if operator.comm.is_distributed:
        raise TypeError(
            "this needs one machine, and does not work on a distributed operator. Filters, solve, "
            "eigenbasis, interpolate and spectral_density do"
        )
    return operator


def require_symmetric(L: object) -> Operator:
    operator = require_local(L)
    if not operator.coordinates.is_plain:
        raise ValueError(
            "this needs a real symmetric operator, and one with a mass or with complex entries is "
            "not. For the random-walk Laplacian, the normalized one has the same eigenvalues"
        )
    return operator


@on_its_device
def lambda_max(L: Operator, tol: float = 1e-3) -> float:
    """The largest eigenvalue, by Lanczos.

    Parameters
    ----------
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    tol : float
        The error allowed, relative to the spectral radius (which is λ_max for a Laplacian).

    Returns
    -------
    float
        At most λ_max, and within `tol` of it, with a failure probability of 10⁻¹⁰. It is the same
        on every call. For a value that is never too low, use ``L.bounds[1]``.

    Raises
    ------
    ConvergenceError
        If 200,000 steps do not reach `tol`.

    References
    ----------
    van Dorsselaer, Hochstenbach and van der Vorst (1999). Computing probabilistic bounds for
    extreme eigenvalues of symmetric matrices with the Lanczos method. CWI report MAS-R9934.

    Examples
    --------
    >>> import graphspec as gs
    >>> round(gs.lambda_max(gs.laplacian([[0, 1], [1, 0]])), 9)
    2.0
    """
    tol = L.comm.agree("tol", lambda: real("tol", tol, 1e-12, 1))

    def enough(found: Enclosure) -> bool:
        return found.high - found.inner_high <= tol * found.radius

    found = _enclose(L, enough, _steps_for(tol))
    if not enough(found):
        raise ConvergenceError(
            f"after {MOST_STEPS:,} Lanczos steps λ_max is only known to lie between "
            f"{found.inner_high!r} and {found.high!r}; "
            f"ask for a larger tol, from {2 * (found.high - found.inner_high) / found.radius:.1e}"
        )
    return found.inner_high


def _enclose(L: Operator, enough: Callable[[Enclosure], bool], steps: int) -> Enclosure:
    """A step of Lanczos on a small matrix is over on the host before a GPU has been told of it."""
    policy = L.matrix.policy
    if policy.hands_over and L.matrix.total_entries < policy.fused_entries:
        L = L.on_host()
    return enclose(L.matrix, L.facts, enough, steps)


def _steps_for(tol: float) -> int:
    """About how many Lanczos steps certify an end when nothing else helps."""
    return math.ceil(14 / math.sqrt(tol))
