"""The commands that learn from labelled nodes."""

import os
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from .. import io, nn, plot
from .._learning.labels import is_known, require_classes, with_outputs
from ..io.joining import columns_named
from ..io.node_files import read_named_labels
from ..io.numbers import to_float
from . import files
from .streams import report


class _Job(NamedTuple):
    A: Any
    ids: Any
    coords: Any
    X: Any
    y: Any  # None if no labels were given
    graph: io.LabelledGraph
    new_data: tuple[Any, ...]  # for `predict`. A model that is trained now has the graph already.


def run_classify(arguments: Namespace) -> None:
    saved = _saved_model(arguments, nn.NodeClassifier)
    has_several = saved.predict().ndim == 2 if saved else len(arguments.label_column or []) > 1
    job = _read(arguments, as_classes=not has_several)
    clf = _model(arguments, job, saved, nn.NodeClassifier, class_weight=arguments.class_weight)
    probabilities = clf.predict_proba(*job.new_data)
    predicted = clf.predict(*job.new_data)
    every = [(f"probability {name}", p) for name, p in zip(clf.classes_, probabilities.T)]
    if predicted.ndim == 2:  # a node may have several labels
        given = [
            (name, np.where(v == -1, np.array(None), v)) for name, v in _given(job, clf.classes_)
        ]
        columns = [*zip(map(str, clf.classes_), predicted.T), *every, *given]
    else:
        y = np.full(len(job.ids), None) if job.y is None else np.ravel(job.y)
        columns = [("label", predicted), ("probability", probabilities.max(axis=1))]
        columns += [("given", np.where(is_known(y), y, np.array(None)))]
        if arguments.probabilities:
            columns += every
    _write(arguments, job, clf, columns, columns[0][1].astype(str))


def run_regress(arguments: Namespace) -> None:
    saved = _saved_model(arguments, nn.NodeRegressor)
    job = _read(arguments, as_classes=False)
    model = _model(arguments, job, saved, nn.NodeRegressor)
    predicted = model.predict(*job.new_data).reshape(len(job.ids), -1)
    names = model.target_names
    columns = [*zip(map(str, names), predicted.T), *_given(job, names)]
    _write(arguments, job, model, columns, predicted[:, 0])


def _read(arguments: Namespace, as_classes: bool) -> _Job:
    source = _labels_file(arguments)
    A, ids, _, graph, _ = files.read_graph(arguments)
    X = y = None
    if arguments.features:
        X = io.read_frame(arguments.features, ids, **files.table_options(arguments))
    if source:
        y, names = _read_labels(arguments, source, ids, as_classes)
        if X is not None:
            X = _without_labels(X, names, os.path.samefile(source, arguments.features))
    known = [None] * len(ids) if arguments.no_labels else y
    new_data = (graph, X, known) if arguments.load_model else ()
    return _Job(A, ids, files.read_coords(arguments, ids), X, y, graph, new_data)


def _labels_file(arguments: Namespace) -> str | None:
    """A saved model may do without one."""
    source: str | None = arguments.labels
    if not source and arguments.label_column:
        source = arguments.features
    if arguments.load_model:
        training = arguments.model, arguments.time_limit, getattr(arguments, "class_weight", None)
        is_valid = not any(training) and not (source and arguments.no_labels)
    else:
        is_valid = bool(source) and not arguments.no_labels
    if not is_valid:
        raise ValueError(
            "give either --labels, or --features with --label-column, to train; "
            "or --load-model, with labels or --no-labels if need be, and no option for training"
        )
    return source


def _without_labels(X: Any, names: list[str], same_file: bool) -> Any:
    """The features that are left, or None."""
    if not same_file:
        # Without a header, columns are known by numbers, which mean nothing in another file.
        names = [name for name in names if not name.isdecimal()]
    X = X.drop(columns=[X.columns[k] for name in names for k in columns_named(name, [*X])])
    return X if X.shape[1] else None


def _read_labels(
    arguments: Namespace, path: str, ids: Any, as_classes: bool
) -> tuple[Any, list[str]]:
    """The labels or values, and the names of their columns."""
    chosen = [*map(str, arguments.label_column or [])]
    options = files.table_options(arguments)
    if as_classes:
        if len(chosen) > 1:
            raise ValueError("this model gives each node one class, so give one --label-column")
        del options["decimal"]
        y, name = read_named_labels(path, ids, label_column=next(iter(chosen), None), **options)
        if y.dtype == object:
            _require_no_measurements(y[is_known(y)], len(ids))
        return y, [name]
    frame = io.read_frame(path, ids, partial=True, **options)
    header = [*frame]
    chosen = [header[k[0]] if (k := columns_named(name, header)) else name for name in chosen]
    names = chosen or [name for name in frame if name.lower() in ("label", "target")] or [*frame]
    if not {*names} <= {*frame} or (not chosen and len(names) > 1):
        raise ValueError(f"{path}: give --label-column one or more of {', '.join([*frame][:12])}")
    if frame[names].shape[1] > len({*names}):
        raise ValueError(f"{path}: each label column needs a name of its own, given once")
    return frame[names], names


def _require_no_measurements(labels: Any, n: int) -> None:
    """Labels are read as text, in which the classifier could not tell values meant for regress."""
    if len(labels):
        numbers = np.unique([to_float(label.replace(",", ".")) for label in set(labels)])
        require_classes(numbers[~np.isnan(numbers)], len(labels), n)


def _saved_model(arguments: Namespace, kind: Any) -> Any:
    """None if one is to be trained."""
    if not arguments.load_model:
        return None
    model = nn.load(arguments.load_model, device=arguments.device)
    if not isinstance(model, kind):
        raise ValueError(
            f"{arguments.load_model} holds a {type(model).__name__}, and graphspec "
            f"{arguments.command} needs a {kind.__name__}"
        )
    return model


def _model(arguments: Namespace, job: _Job, saved: Any, kind: Any, **options: Any) -> Any:
    if saved:
        model = saved
        if job.X is None and model.feature_names not in (None, job.ids.tolist()):
            raise ValueError(
                "this model needs features if it was trained with them, and otherwise the nodes "
                "that it was trained on"
            )
        report("when it was trained, with its labels:")
    else:
        options |= {"device": arguments.device, "rng": arguments.seed}
        model = kind(arguments.model or "spectral", time_limit=arguments.time_limit, **options)
        model.fit(job.graph, job.X, job.y)
        if job.X is None and arguments.model == "gcn":  # each node is then its own feature
            model.feature_names = job.ids.tolist()
    report(str(model.report) or "it had too few labels to hold any out")
    return model


def _given(job: _Job, names: Any) -> list[tuple[str, Any]]:
    """A column for each output, which is empty where nothing was given."""
    y = np.full((len(job.ids), len(names)), np.nan)
    if job.y is not None:
        y = np.asarray(with_outputs(job.y, names), float)
    return [
        (f"given {name}", np.where(np.isnan(values), np.array(None), values))
        for name, values in zip(names, y.T)
    ]


def _write(arguments: Namespace, job: _Job, model: Any, columns: Any, shown: Any) -> None:
    if arguments.save_model:
        model.save(arguments.save_model)
    files.write_result(arguments, job.ids, columns)
    if arguments.plot:
        with files.picture(arguments.plot, job.coords, None) as (left, right):
            given = None if job.y is None else _given_nodes(job, arguments.command == "classify")
            plot.signal(job.A, shown, job.coords, ax=left, marked=given)
            left.set_title("Predicted" if given is None else "Predicted, with given nodes ringed")
            plot.history(model.history, chosen=model.chosen_epoch, ax=right)


def _given_nodes(job: _Job, classes: bool) -> Any:
    y = np.asarray(job.y).reshape(len(job.ids), -1)
    known = is_known(y.ravel()) if classes else np.isfinite(y.astype(float))
    return known.reshape(y.shape).any(axis=1)
