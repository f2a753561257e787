"""Reading labels and targets, and dealing them into folds."""

import numbers
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .._backend.exchange import to_host
from .._errors import warn
from ..nn.losses import Labels, Task, read_rows

MOST_FOLDS = 5  # each costs a fit of every convex candidate
FEW_CLASSES = 20  # so many may each have a single label, whatever their numbers
_REGRESSOR = "To predict a quantity, use nn.NodeRegressor (graphspec regress)"
_UNKNOWN = "The label -1 means unknown, so write labels of ±1 as 0 and 1"


class Given(NamedTuple):
    """All that training may know of `y`."""

    labels: Labels
    names: Array  # the classes, or a name for each column
    val: Array  # a mask of the labels that the user set aside, or None


def read_classes(y: Any, n: int, train: Any, val: Any) -> Given:
    y = as_array(y)
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must have one label for each of the {n} rows, not shape {y.shape}")
    used, held = _used(is_known(y.ravel()), train, val)
    classes, codes = np.unique(uniform(y.ravel()[used]), return_inverse=True)
    if classes.dtype.kind in "iu":
        require_classes(classes, len(used), n)
    trained = codes if held is None else codes[~held]
    if len(np.unique(trained)) < 2:
        raise ValueError(
            f"the training labels have a single class, {classes[codes[0]]}; two are needed. "
            + _UNKNOWN
        )
    return Given(Labels.of(used, codes, len(classes)), classes, held)


def require_classes(distinct: Array, labels: int, nodes: int) -> None:
    """Numbers that hardly repeat are a quantity, unless they count the classes of a large graph."""
    counted = (np.diff(distinct) == 1).all() and 4 * len(distinct) <= nodes
    if len(distinct) > max(FEW_CLASSES, labels / 2) and not counted:
        raise ValueError(
            f"the {labels:,} labels are {len(distinct):,} different numbers. {_REGRESSOR}. "
            "If they are classes, give them names with a letter"
        )


def read_flags(y: Any, n: int, train: Any, val: Any) -> Given:
    values = read_values(y, n)
    is_minus_one = values == -1
    values[is_minus_one] = np.nan
    given = _given_values("flags", y, values, train, val)
    flags, known = given.labels.values, given.labels.weights > 0
    odd = (flags != 0) & (flags != 1)
    if odd.any():
        raise ValueError(
            f"a y with several columns must hold 0 and 1, not {flags[odd][0]:g}. {_REGRESSOR}"
        )
    if flags[known].min() == flags[known].max():
        raise ValueError(f"every known label is {flags[known][0]:g}. {_UNKNOWN}")
    # A column of only 1 and −1 was probably meant as yes and no.
    only_ones = (flags == known).all(axis=0)
    signed = only_ones & is_minus_one[given.labels.nodes].any(axis=0)
    if signed.any():
        name = given.names[signed.argmax()]
        warn(f"column {name} of y has no 0. {_UNKNOWN}")
    return given


def read_quantities(y: Any, n: int, train: Any, val: Any) -> Given:
    return _given_values("numbers", y, read_values(y, n), train, val)


def read_values(y: Any, n: int) -> Array:
    """Floats of shape (n, columns), with NaN for unknown."""
    y = as_array(y)
    if y.ndim not in (1, 2) or len(y) != n or not y.size:
        raise ValueError(f"y must have one row for each of the {n} nodes, not shape {y.shape}")
    if y.dtype.kind not in "biuf":
        if y.dtype.kind in "mM":  # or times could pass for integers
            y = y.astype(str)
        cells = y.ravel().tolist()
        if text := [cell for cell in cells if not (is_missing(cell) or is_number(cell))]:
            raise TypeError(f"y must hold numbers, with NaN for unknown, not {text[0]!r}")
        y = np.array([cell if is_number(cell) else np.nan for cell in cells])
    return y.astype(np.float64).reshape(n, -1)


def _given_values(task: Any, y: Any, values: Array, train: Any, val: Any) -> Given:
    used, held = _used(~np.isnan(values).all(axis=1), train, val)
    values = values[used]
    known = ~np.isnan(values)
    if np.isinf(values).any():
        raise ValueError(f"y is infinite at node {used[np.isinf(values).any(axis=1)][0]}")
    names = np.array(column_names(y) or range(values.shape[1]))
    if len({*names}) < len(names):
        raise ValueError(f"the columns of y need different names, not {names.tolist()}")
    trained = known if held is None else known[~held]
    seen = trained.any(axis=0)
    if not seen.all():
        raise ValueError(f"column {names[seen.argmin()]} of y has no value to train on")
    labels = Labels(task, used, np.where(known, values, 0), known.astype(np.float32))
    return Given(labels, names, held)


def _used(known: Array, train: Any, val: Any) -> tuple[Array, Array]:
    """The nodes whose labels count, and which of those are for validation."""
    if val is not None:
        val = read_rows("val", val, len(known))
    if train is None:
        train = np.setdiff1d(np.flatnonzero(known), [] if val is None else val)
    train = read_rows("train", train, len(known))
    if val is not None and len(both := np.intersect1d(train, val)):
        raise ValueError(
            f"train and val overlap: {len(both)} are in both, the first being {both[0]}"
        )
    used = train if val is None else np.concatenate([train, val])
    if not known[used].all():
        raise ValueError(f"number {used[~known[used]][0]} is in train or val, but has no label")
    if len(train) == 0:
        raise ValueError("there are no labels to train on: all are unknown or outside train")
    if val is None:
        return used, None
    return used, np.arange(len(used)) >= len(train)


def weighted(given: Given, sample_weight: Any, n: int) -> Given:
    """With weights whose mean is 1, and without the labels that weigh nothing."""
    weights = np.asarray(as_array(sample_weight), object)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), not {weights.shape}")
    weights = read_values(weights[given.labels.nodes], len(given.labels))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative at every labelled node")
    counts = weights[:, 0] > 0
    labels, val = given.labels[counts], None if given.val is None else given.val[counts]
    trained = labels if val is None else labels[~val]
    present = trained.values if labels.task == "classes" else trained.weights
    is_seen = present.any(axis=0)
    if is_seen.sum() < (2 if labels.task == "classes" else len(is_seen)):
        raise ValueError(
            f"sample_weight is 0 at every training label of {given.names[is_seen.argmin()]}"
        )
    weights = weights[counts] / weights.max()
    weights = (labels.weights * weights / weights.mean()).astype(np.float32)
    return Given(replace(labels, weights=weights), given.names, val)


def read_known(task: Task, y: Any, n: int, names: Array) -> Labels:
    """Labels for a model that is already fitted, and has these outputs. There may be none."""
    if task == "classes":
        y = as_array(y)
        if y.shape not in ((n,), (n, 1)):
            raise ValueError(f"y must have one label for each of the {n} rows, not shape {y.shape}")
        nodes = np.flatnonzero(is_known(y.ravel()))
        codes = {name: code for code, name in enumerate(names.tolist())}
        given = uniform(y.ravel()[nodes]).tolist() if len(nodes) else []
        if strangers := [label for label in given if label not in codes]:
            raise ValueError(
                f"y has the label {strangers[0]!r}, and the model's classes are {[*codes][:12]}. "
                "To learn another class, fit again"
            )
        return Labels.of(nodes, np.array([codes[label] for label in given], int), len(names))

    values = read_values(y, n)
    if task == "flags":
        values[values == -1] = np.nan
    known = ~np.isnan(values)
    nodes = np.flatnonzero(known.any(axis=1))
    if len(nodes) and values.shape[1] != len(names):
        raise ValueError(f"y must have {len(names)} columns, not {values.shape[1]}")
    if np.isinf(values).any() or (task == "flags" and not np.isin(values[known], (0, 1)).all()):
        raise ValueError("y must hold 0 and 1" if task == "flags" else "y must be finite")
    return Labels(task, nodes, np.nan_to_num(values[nodes]), known[nodes].astype(np.float32))


def column_names(y: Any) -> list[str]:
    names = getattr(y, "columns", [getattr(y, "name", None)])
    return [str(name) for name in names if name is not None]


def with_outputs(y: Any, names: Array) -> Any:
    """A DataFrame with a column for each of a model's outputs, which is empty if it had none."""
    if not hasattr(y, "iloc"):
        return y
    given, outputs = column_names(y), names.astype(str).tolist()
    if given and {*given} <= {*outputs} and len({*given}) == len(given):
        table = y.to_frame() if y.ndim == 1 else y
        return table.set_axis(given, axis=1).reindex(columns=outputs)
    if y.ndim == 1 or _only_count(given) or _only_count(outputs):  # a Series is named by chance
        return y
    raise ValueError(
        f"the labels have the columns {given}, and the model predicts {outputs}; give each column "
        "one of the model's names"
    )


def _only_count(names: list[str]) -> bool:
    return any(names == [str(first + k) for k in range(len(names))] for first in (0, 1))


def as_array(y: Any) -> Array:
    if np.ma.isMaskedArray(y):
        y = y.tolist()  # which keeps integers whole, and has None for what is masked
    y = to_host(y)
    if hasattr(y, "toarray"):
        y = y.toarray()
    if hasattr(y, "iloc") and not all(isinstance(each, np.dtype) for each in np.ravel(y.dtypes)):
        y = y.astype(object)  # pandas would give floats for its integers with gaps
    # As objects, or NumPy would turn the -1 or NaN in a list of names into a name.
    return np.asarray(y) if hasattr(y, "__array__") else np.array(y, object)


def is_known(y: Array) -> Array:
    if y.dtype.kind in "biuf":
        return (y != -1) & (y == y)
    return np.array([_is_label(label) for label in y.tolist()], bool)


def _is_label(label: Any) -> bool:
    if isinstance(label, str | bytes):
        return label not in ("", "-1", "nan", b"")  # the last two are numbers that NumPy made text
    return not is_missing(label) and bool(label == label and label != -1)  # NaN != NaN


def is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant")


def is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex)


def uniform(labels: Array) -> Array:
    """Labels as an array of strings, booleans or integers."""
    if labels.dtype.kind in "OT":
        if odd := [x for x in labels if not isinstance(x, str | bytes | numbers.Real | np.bool_)]:
            raise TypeError(f"labels must be integers or strings, not {odd[0]!r}; convert them")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise TypeError("labels must be all integers or all strings, not a mixture")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ValueError(
                f"labels must be classes, but some are not whole numbers. {_REGRESSOR}"
            )
        fits = (abs(labels) < np.float64(2**63)).all()
        labels = labels.astype(np.int64 if fits else object)
    if labels.dtype.kind == "i" and (labels < 0).any():
        raise ValueError(
            f"the label {labels.min()} is negative; only -1 is allowed, for unknown. {_REGRESSOR}"
        )
    if labels.dtype.kind == "O":
        raise ValueError("labels are too large for integers; give them as strings")
    return labels


def accuracy(y: Any, predicted: Array) -> float:
    """The share of rows with a known label in which every known one is predicted."""
    y = as_array(y)
    if y.shape not in (predicted.shape, (*predicted.shape, 1)):
        raise ValueError(f"y must have shape {predicted.shape}, not {y.shape}")
    known = is_known(y.ravel())
    if not known.any():
        raise ValueError("y has no known label to score")
    truth = uniform(y.ravel()[known])
    if (truth.dtype.kind in "US") != (predicted.dtype.kind in "US"):
        raise TypeError(
            f"y has labels like {truth[0]!r}, but the classes are like {predicted[0]!r}"
        )
    wrong = np.zeros(y.size, bool)
    wrong[known] = truth != predicted.ravel()[known]
    wrong_rows = wrong.reshape(len(y), -1).any(axis=1).sum()
    known_rows = known.reshape(len(y), -1).any(axis=1).sum()
    return float(1 - wrong_rows / known_rows)


def hold_out(labels: Labels, rng: np.random.Generator, share: float) -> Array:
    """A mask of a share of each class, always leaving it something to train on."""
    held = np.zeros(len(labels), bool)
    for members in _strata(labels):
        held[rng.choice(members, round(share * len(members)), replace=False)] = True
    return held


def folds(labels: Labels, rng: np.random.Generator) -> list[Array]:
    """Masks that hold out each label once, and every class alike. A class's only label stays in."""
    strata = [members for members in _strata(labels) if len(members) > 1]
    if not strata:
        return []
    count = int(min(MOST_FOLDS, np.median([len(members) for members in strata])))
    dealt = np.concatenate([rng.permutation(members) for members in strata])
    fold = np.full(len(labels), -1)
    fold[dealt] = np.arange(len(dealt)) % count
    return [fold == k for k in range(count)]


def evidence(labels: Labels) -> int:
    """How many labels tell models apart. With a rare class, the common one adds little."""
    if labels.task == "numbers":  # each quantity is blended by its own labels
        return int((labels.weights > 0).sum(axis=0).min())
    return len(labels) - max(len(members) for members in _strata(labels))


def _strata(labels: Labels) -> list[Array]:
    """The rows of each class. With several labels, a row goes by the rarest that it has."""
    if labels.task == "numbers":
        rarity = np.zeros((len(labels), 1))
    else:
        rarity = labels.values / labels.usual
    # Rows that have no label at all form a last class.
    codes = np.where(rarity.any(axis=1), rarity.argmax(axis=1), rarity.shape[1])
    ends = np.cumsum(np.bincount(codes))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
