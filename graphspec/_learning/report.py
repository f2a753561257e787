"""How well a model predicts labels that it did not train on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._backend import Array
from ..nn.losses import Labels

# Figures that rest on fewer nodes are mostly chance, and the report says so.
FEWEST_NODES = 30
FEWEST_IN_A_CLASS = 10
MOST_NAMED = 5  # classes in that caution
Figures = dict[str, Array]


class Report(NamedTuple):
    """Figures from labels that were held out of training. Printing it gives a table.

    Each label is predicted by a blend whose weights were fitted without it, and counts as much as
    its `sample_weight`.

    Attributes
    ----------
    nodes : int
        How many labelled nodes the figures rest on.
    overall : dict of float
        For classes, "accuracy" and "majority rate", which is the accuracy of always giving the
        commonest answer. For quantities, "R²".
    rows : dict of dicts
        For each class or label, "nodes", "precision", "recall" and "F1". For each quantity,
        "nodes", "R²" and "RMSE". A figure that is undefined is NaN.
    caution : str
        Why the figures mean little, or "" if they rest on enough nodes.

    Examples
    --------
    >>> import graphspec as gs
    >>> print(gs.nn.Report(200, {"accuracy": 0.9, "majority rate": 0.6}, {}, ""))
    validation accuracy: 90.0%, majority rate: 60.0%, on 200 nodes
    """

    nodes: int
    overall: dict[str, float]
    rows: dict[str, dict[str, float]]
    caution: str

    def __str__(self) -> str:
        figures = [f"{name}: {_shown(name, value)}" for name, value in self.overall.items()]
        if self.nodes:
            figures.append(f"on {self.nodes:,} nodes")
        lines = []
        if figures:
            lines.append(f"validation {', '.join(figures)}")
        if self.rows:
            headings = next(iter(self.rows.values())).keys()
            table = [["", *headings]]
            table += [[name, *map(_shown, row, row.values())] for name, row in self.rows.items()]
            width = max(len(row[0]) for row in table)
            lines += [row[0].ljust(width) + "".join(f"{x:>11}" for x in row[1:]) for row in table]
        if self.caution:
            lines.append(self.caution)
        return "\n".join(lines)


def report_on(held: Labels, predicted: Array, names: Array) -> Report:
    """`predicted` is like `held.values`: probabilities, or quantities in the same units."""
    if not len(held):
        return Report(0, {}, {}, "no validation figures: too few labels to hold any out")
    weights = np.broadcast_to(held.weights.astype(np.float64), held.values.shape)
    with np.errstate(all="ignore"):
        measure = _of_quantities if held.task == "numbers" else _of_classes
        overall, columns = measure(held, predicted, weights)
    rows = {
        str(name): {figure: values[k].item() for figure, values in columns.items()}
        for k, name in enumerate(names)
    }
    thin = [name for name, row in rows.items() if row["nodes"] < FEWEST_IN_A_CLASS]
    caution = ""
    if len(held) < FEWEST_NODES:
        caution = f"{len(held)} nodes are too few for these figures to mean anything"
    elif thin:
        shown = ", ".join(thin[:MOST_NAMED])
        if len(thin) > MOST_NAMED:
            shown += f" and {len(thin) - MOST_NAMED} more"
        caution = f"the figures for {shown} rest on too few nodes to mean anything"
    return Report(len(held), {k: float(v) for k, v in overall.items()}, rows, caution)


def _of_classes(held: Labels, probabilities: Array, weights: Array) -> tuple[Figures, Figures]:
    """The overall figures, and those of each class or label."""

    def total(cells: Array) -> Array:
        return (weights * cells).sum(axis=0)

    truth = held.values > 0
    if held.task == "classes":
        chosen = probabilities.argmax(axis=1)[:, None] == np.arange(truth.shape[1])
        accuracy = total(chosen & truth).sum() / total(truth).sum()
        majority = total(truth).max() / total(truth).sum()
    else:
        chosen = probabilities > 0.5
        accuracy = total(chosen == truth).sum() / weights.sum()
        majority = np.maximum(total(truth), total(~truth)).sum() / weights.sum()
    hits, actual, predicted = total(chosen & truth), total(truth), total(chosen)
    columns = {
        "nodes": (truth & (weights > 0)).sum(axis=0),
        "precision": hits / predicted,
        "recall": hits / actual,
        "F1": 2 * hits / (actual + predicted),
    }
    return {"accuracy": accuracy, "majority rate": majority}, columns


def _of_quantities(held: Labels, predicted: Array, weights: Array) -> tuple[Figures, Figures]:
    """R² = 1 − (mean squared error) / variance, for each quantity and over those with labels."""

    def mean(cells: Array) -> Array:
        return (weights * cells).sum(axis=0) / weights.sum(axis=0)

    counts = (weights > 0).sum(axis=0)
    unit = np.abs(held.values).max(axis=0)  # so that squares fit
    unit = np.where(unit > 0, unit, 1)
    values = held.values / unit
    squared_error = mean((predicted / unit - values) ** 2)
    variance = mean((values - mean(values)) ** 2)
    r2 = np.where(variance > 0, 1 - squared_error / variance, np.nan)
    columns = {"nodes": counts, "R²": r2, "RMSE": unit * np.sqrt(squared_error)}
    return {"R²": r2[counts > 0].mean()}, columns


def _shown(name: str, value: float) -> str:
    form = {"nodes": ",", "R²": ".3f", "RMSE": ".4g"}.get(name, ".1%")
    return format(value, form) if value == value else "-"
