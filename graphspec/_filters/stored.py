"""The stored forms of filters. A form is stored by its fitted numbers, never by its response."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backend import Backend, from_gpu
from .._operators.core import Operator
from .._operators.signals import Space
from .._operators.stored import uploaded
from .._planning import Plan
from .._solvers.solver import METHODS
from .._solvers.systems import Domain
from .._stored import Tree
from .basis.form import Batch, Beyond, Blockwise, Projection
from .combined import Combined, Piece
from .form import Form
from .hosted import Hosted
from .job import USUAL_COLUMNS
from .polynomial.fitting import Fit
from .polynomial.form import SINGLE_TOL, Series
from .rational.design import Design, Part
from .rational.fitting import Fraction
from .rational.form import Resolvents
from .tabulated import Tabulated


def of_form(form: Form, L: Operator | None) -> Tree:
    """For a filter on L. A form on only some of its components holds its own operator."""
    errors = form.certificate.errors
    match form:
        case Hosted():
            return of_form(form.form, L)
        case Tabulated():
            return of_form(form.form, L) | {"matrices": form.matrices}
        case Series():
            tree = {"form": "polynomial", "coefficients": form.coefficients, "errors": errors}
            tree |= {"powers": None if form.table is form.coefficients else form.table}
            tree |= {"interval": form.interval, "ceilings": form.certificate.ceilings}
            return tree | {"suits_single": form.suits_single} | _own_operator(form.L, L)
        case Resolvents():
            parts = [p._asdict() | {"fraction": p.fraction._asdict()} for p in form.design.parts]
            tree = {"form": "rational"} | form.design._asdict() | {"parts": parts}
            tree |= {"solvers": [method.NAME for method in form.methods], "errors": form.measured}
            return tree | _own_operator(form.L, L)
        case Projection():
            tree = {"form": "projection", "vectors": from_gpu(form.vectors), "errors": errors}
            tree |= {"eigenvalues": form.eigenvalues, "multipliers": form.multipliers}
            tree |= {"scaling": None if form.scaling is None else from_gpu(form.scaling)[:, 0]}
            return tree | {
                "beyond": form.beyond and form.beyond._asdict(),
                "plan": form.found_by.as_tree(),
            }
        case Blockwise():
            batches = [dict(zip(Batch._fields, map(from_gpu, batch))) for batch in form.batches]
            tree = {"form": "components", "batches": batches, "errors": errors}
            return tree | {"eigenvalues": form.eigenvalues, "multipliers": form.table}
        case Combined():
            return {"form": "pieces", "bands": len(form.table), "pieces": _of_pieces(form, L)}
    raise TypeError(f"a filter by the method {form.method!r} cannot be stored")


def _own_operator(own: Operator, L: Operator | None) -> Tree:
    is_shared = L is not None and own.matrix.n == L.matrix.n
    return {} if is_shared else {"operator": own._stored()}


def _of_pieces(form: Combined, L: Operator | None) -> list[Tree]:
    return [
        {"form": of_form(part, L), "plan": plan.as_tree(), "bands": bands, "rows": from_gpu(rows)}
        for part, plan, bands, rows in form.pieces
    ]


def form(tree: Tree, L: Any, space: Space) -> Form:
    """L is None for a filter on a user's basis."""
    backend = space.backend
    if "operator" in tree:
        L = Operator._restored(tree["operator"], backend)
    built: Form
    match tree["form"]:
        case "polynomial":
            built = _series(tree, L)
        case "rational":
            built = _resolvents(tree, L)
        case "projection":
            built = _projection(tree, space)
        case "components":
            batches = [_batch(each, backend) for each in tree["batches"]]
            eigenvalues = tree["eigenvalues"].repeat(L.coordinates.width)
            built = Blockwise(L, eigenvalues, batches, tree["multipliers"], tree["errors"])
        case "pieces":
            built = Combined(L, tree["bands"], [_piece(each, L, space) for each in tree["pieces"]])
        case other:
            raise ValueError(f"it holds an unknown form, {other!r}")
    is_tabulated = "matrices" in tree and backend.name == "cpu"
    return Tabulated(built, tree["matrices"]) if is_tabulated else built


def _series(tree: Tree, L: Operator) -> Series:
    low, high = tree["interval"]
    ones, zeros = np.ones(len(tree["errors"])), np.zeros(len(tree["errors"]))
    sizes = ones, tree["ceilings"], zeros, zeros
    fit = Fit(tree["coefficients"], (low, high), *sizes, tree["errors"], tree["powers"])
    series = Series(L, fit, SINGLE_TOL, is_promised=False)
    series.suits_single = tree["suits_single"]
    return series


def _resolvents(tree: Tree, L: Operator) -> Resolvents:
    parts = []
    for part in tree["parts"]:
        intervals = [*map(tuple, part["fraction"]["intervals"])]
        fraction = Fraction(**part["fraction"] | {"intervals": intervals})
        parts.append(Part(**part | {"fraction": fraction}))
    design = Design(tree["at_null"], parts, tree["scales"], tree["tol"])
    methods = [method for method in METHODS if method.NAME in tree["solvers"]]
    domain = Domain(L.matrix, L.facts, USUAL_COLUMNS, calls=L.backend.rates.prepared_calls)
    return Resolvents(L, domain, design, {}, methods, tree["errors"])


def _projection(tree: Tree, space: Space) -> Projection:
    vectors, scaling = (uploaded(space.backend, tree[key]) for key in ("vectors", "scaling"))
    beyond = tree["beyond"] and Beyond(**tree["beyond"])
    known = tree["multipliers"], tree["errors"], Plan.from_tree(tree["plan"])
    return Projection(space, tree["eigenvalues"], vectors, *known, beyond, scaling)


def _batch(tree: Tree, backend: Backend) -> Batch:
    return Batch(
        uploaded(backend, tree["rows"]), uploaded(backend, tree["vectors"]), tree["places"]
    )


def _piece(tree: Tree, L: Operator, space: Space) -> Piece:
    rows = uploaded(space.backend, tree["rows"])
    return Piece(form(tree["form"], L, space), Plan.from_tree(tree["plan"]), tree["bands"], rows)
