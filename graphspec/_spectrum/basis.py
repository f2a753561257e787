"""The result of `eigenbasis`, and the graph Fourier transform."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._backend import ALONE, Array, Backend, Communicator, Floats, choose_backend, from_gpu
from .._backend.exchange import returns_like
from .._operators import stored
from .._operators.coordinates import Coordinates
from .._operators.learned import Learned
from .._operators.matching import as_objects
from .._operators.named import receive
from .._operators.signals import Space, apply_real
from .._planning import Plan
from .._solvers.facts import Ends
from .._stored import Storable, Tree
from .._types import DeviceArray

USUAL_TOL = 1e-6  # of a filter on a basis


class Context(NamedTuple):
    """What a filter needs to know about where a basis came from."""

    uncut: Sequence[int] = ()  # nearby k that cut no repeated eigenvalue
    known: Ends = (None, None)
    span: Any = None  # about the ends of the spectrum, if the basis is truncated
    tol: float = 1e-8
    weights: Array = None  # of the inner product in which the vectors are orthonormal
    doubts: Array = None  # with weights, the error that each vector brings to a projection
    left_out: Sequence[tuple[float, float]] = ((-math.inf, math.inf),)  # holds all other values
    plan: Plan = Plan("unknown", "cpu")


class Eigenbasis(Storable):
    """Some eigenpairs of an operator. Build one with `eigenbasis`.

    A slice such as ``basis[:20]`` is a smaller basis.

    Attributes
    ----------
    values : ndarray, shape (k,)
        The eigenvalues in ascending order, on the host.
    vectors : array, shape (n, k)
        The eigenvectors as orthonormal columns, on the operator's device. Each has the sign that
        makes its largest entry positive; if entries tie, the first counts. With a mass M, such as
        the random walk's degrees, VᵀMV = I. Under MPI each rank has its own rows.
    errors : ndarray, shape (k,)
        A bound on each value's error. It is 0 for a Laplacian's zeros.
    residuals : ndarray, shape (k,)
        ‖Lv − λv‖ / ‖v‖ for each pair.
    nodes : ndarray of shape (n,), or None
        The names of the vectors' rows, if the graph had any.
    cut : bool
        Whether the basis holds only some of the eigenvectors of its first or last eigenvalue.
    plan : Plan
        The method that found the pairs, and why the others lost. Print it to read it.

    Examples
    --------
    >>> import graphspec as gs
    >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(4)), k=2)
    >>> basis.values.round(4), bool(basis.errors.max() < 1e-12)
    (array([0.    , 0.5858]), True)
    """

    __signature__ = inspect.Signature()  # users never call the constructor

    def __init__(
        self,
        backend: Backend,
        values: Floats,
        vectors: Array,
        residuals: Floats,
        errors: Floats,
        ends: list[int],
        context: Context,
        comm: Communicator = ALONE,
        names: list[Any] | None = None,
        learned: Learned | None = None,
    ) -> None:
        """For `eigenbasis` alone. `ends` are the places at which eigenspaces begin or end."""
        self._backend, self._ends, self._context = backend, ends, context
        # The vectors are in the user's coordinates already, but a projection needs the weights.
        n = len(vectors)
        phases = backend.xp.ones(n, complex) if vectors.dtype.kind == "c" else None
        self._space = Space(
            backend,
            comm,
            n,
            int(comm.sum(np.array(n))),
            Coordinates(context.weights, phases=phases),
            names=names,
            learned=learned,
        )
        self.values, self.vectors, self.residuals, self.errors = values, vectors, residuals, errors
        for array in values, vectors, residuals, errors:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def plan(self) -> Plan:
        return self._context.plan

    @property
    def nodes(self) -> np.ndarray | None:
        return None if self._space.names is None else as_objects(self._space.names)

    def __getitem__(self, pairs: slice) -> Eigenbasis:
        if not isinstance(pairs, slice) or pairs.step not in (None, 1):
            raise TypeError(
                "a basis takes a slice such as [:20]; for one vector, use .vectors[:, k]"
            )
        start, stop, _ = pairs.indices(len(self.values))
        pairs, context = slice(start, max(start, stop)), self._context
        left_out = [*context.left_out]
        for dropped in slice(start), slice(pairs.stop, None):
            if len(values := self.values[dropped]):
                errors = self.errors[dropped]
                left_out.append((float((values - errors).min()), float((values + errors).max())))

        # The nearest numbers of pairs that would cut no repeated eigenvalue.
        others = [end - start for end in self._ends if end > start]
        count = pairs.stop - start
        uncut = [k for k in others if k < count][-1:] + [k for k in others if k > count][:1]
        context = context._replace(
            uncut=uncut,
            span=context.span or tuple(self.values[[0, -1]].tolist()),
            doubts=None if context.doubts is None else context.doubts[pairs],
            left_out=left_out,
        )
        ends = [end - start for end in self._ends if start <= end <= pairs.stop]
        parts = (
            self.values[pairs],
            self.vectors[:, pairs],
            self.residuals[pairs],
            self.errors[pairs],
        )
        with self._backend.active():
            return Eigenbasis(
                self._backend,
                *parts,
                ends,
                context,
                self._space.comm,
                self._space.names,
                self._space.learned,
            )

    def _stored(self) -> Tree:
        context = self._context._replace(weights=from_gpu(self._context.weights))._asdict()
        return context | {
            "class": "Eigenbasis",
            "device": self._backend.name,
            "space": stored.of_space(self._space._replace(coordinates=Coordinates())),
            "values": self.values,
            "vectors": from_gpu(self.vectors),
            "residuals": self.residuals,
            "errors": self.errors,
            "ends": self._ends,
            "plan": self.plan.as_tree(),
        }

    @staticmethod
    def _restored(tree: Tree, device: Any) -> Eigenbasis:
        backend = choose_backend(device)
        with backend.active():
            context = Context(*(tree[name] for name in Context._fields))._replace(
                known=tuple(tree["known"]),
                weights=stored.uploaded(backend, tree["weights"]),
                left_out=[*map(tuple, tree["left_out"])],
                plan=Plan.from_tree(tree["plan"]),
            )
            vectors, names = (
                backend.xp.asarray(tree["vectors"]),
                stored.space(tree["space"], backend).names,
            )
            parts = tree["values"], vectors, tree["residuals"], tree["errors"], tree["ends"]
            return Eigenbasis(backend, *parts, context, names=names)

    @property
    def cut(self) -> bool:
        return not {0, len(self.values)} <= {*self._ends}

    @returns_like("x")
    def transform(self, x: ArrayLike) -> DeviceArray:
        """The graph Fourier transform: how much of each eigenvector a signal holds.

        Parameters
        ----------
        x : array, shape (n, ...)
            The signal.

        Returns
        -------
        array, shape (k, ...)
            Vᵀx, or VᵀMx with a mass M.

        Examples
        --------
        >>> import graphspec as gs
        >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(4)), k=1)
        >>> basis.transform([1, 1, 1, 1]).round(6)
        array([2.])
        """
        weights = self._weights()

        def project(columns: Array) -> Array:
            columns = columns if weights is None else columns * weights[:, None]
            return self._space.comm.sum(self.vectors.T @ columns.conj()).conj()

        return self._multiply(project, receive(self._space.matcher(), "x", x).array, True)

    @returns_like("coefficients")
    def inverse_transform(self, coefficients: ArrayLike) -> DeviceArray:
        """The signal that holds so much of each eigenvector.

        For the random-walk Laplacian this raises if the rounding of `transform` would dominate.

        Parameters
        ----------
        coefficients : array, shape (k, ...)
            The amounts, as from `transform`.

        Returns
        -------
        array, shape (n, ...)
            The eigenvectors times the coefficients.

        Examples
        --------
        >>> import graphspec as gs
        >>> basis = gs.eigenbasis(gs.laplacian(gs.graphs.path(4)), k=1)
        >>> basis.inverse_transform([2]).round(6)
        array([1., 1., 1., 1.])
        """

        def combine(columns: Array) -> Array:
            signal = self.vectors @ columns
            if self._context.doubts is not None:
                self._require_significant(columns, signal)
            return signal

        return self._multiply(combine, coefficients, False)

    def __repr__(self) -> str:
        n, k = self._space.n, len(self.values)
        return f"<Eigenbasis: {k:,} of {n:,} pairs{', cut' if self.cut else ''}>"

    def _multiply(self, product: Any, x: Any, forward: bool) -> Array:
        n, k = self.vectors.shape
        before, after = (n, k) if forward else (k, n)
        x = self._space.read(x, (before,), "nodes" if forward else "eigenvectors")
        blocks = 3 + 3 * after // max(1, before)

        def on_parts(columns: Array) -> Array:
            xp = self._backend.xp
            return xp.ascontiguousarray(product(columns.astype(float).view(complex))).view(float)

        def function(columns: Array, length: float | None) -> Array:
            return on_parts(columns) if self.vectors.dtype.kind == "c" else product(columns)

        return apply_real(self._space, function, x, (before,), (after,), blocks)

    def _in_cut(self) -> Array:
        """Whether each value belongs to an eigenspace of which the basis has only a part."""
        places = np.arange(len(self.values))
        return (places < min(self._ends, default=np.inf)) | (places >= max(self._ends, default=0))

    def _weights(self) -> Array:
        """Of the nodes, in the inner product in which the vectors are orthonormal."""
        weights = self._context.weights
        return None if weights is None else weights[:: self._space.coordinates.width]

    def _real_vectors(self) -> Array:
        """In folded rows, a complex vector v stands for the two real ones v and iv."""
        if self.vectors.dtype.kind != "c":
            return self.vectors
        both = self._backend.xp.stack([self.vectors, 1j * self.vectors], axis=2)
        return self._space.coordinates.fold(
            both.reshape(len(both), 2 * len(self.values)).view(float)
        )

    def _column_peaks(self, block: Array) -> Array:
        return self._space.comm.max(from_gpu(self._backend.column_peaks(abs(block))))

    def _require_significant(self, columns: Array, signal: Array) -> None:
        """A vector that is huge on a light node must not have a coefficient that is mere noise."""
        context = self._context
        sizes, unsafe = np.abs(from_gpu(columns)), context.doubts > USUAL_TOL
        heights = self._column_peaks(self.vectors)[unsafe, None]
        noise = sizes[unsafe] < 100 * context.tol * sizes.max(axis=0)
        peaks = self._column_peaks(signal)
        if (noise & (sizes[unsafe] * heights > USUAL_TOL * peaks)).any():
            raise ValueError(
                f"eigenvector {np.flatnonzero(unsafe)[0]} lives on nodes of tiny degree, where it "
                "magnifies the rounding of its coefficient beyond the signal. Use a "
                "ChebyshevFilter, or the normalized Laplacian's basis"
            )
