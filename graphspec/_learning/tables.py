"""A table's columns as numbers, each by its own kind."""

import datetime
import math
import numbers
import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .._cells import BOOLEANS, MOST_NUMBERED_LEVELS
from .._dates import orders_of, read_date, seconds_of
from .._errors import warn

MOST_LEVELS = 1000  # of a category, since each becomes a feature
CONFINED = 0.05  # the most chance that any column differs only at labelled nodes by accident
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index)|^unnamed: 0)$|[a-z](Id|ID)$")
COINCIDENCE = 1e-100  # a match that is less likely than this is a copy


class Table(NamedTuple):
    """Columns of floats with NaN for missing, or of text with "" for missing."""

    names: list[str]
    columns: list[Array]

    @classmethod
    def of(cls, frame: Any) -> "Table":
        pairs = frame.items() if hasattr(frame, "items") else ((k, frame[k]) for k in frame.columns)
        named = [(str(name), _read_column(str(name), column)) for name, column in pairs]
        return cls([name for name, _ in named], [column for _, column in named])

    def without_answers(self, nodes: Array, answers: list[Array], names: list[str]) -> "Table":
        """Without ids, or any column that is `y` itself. `answers` are y's columns at the nodes."""
        answers = [_read_column("y", answer) for answer in answers]
        kept = []
        for name, column in zip(self.names, self.columns):
            is_answer = (_is_answer(column, nodes, answer, name in names) for answer in answers)
            if any(is_answer) or _is_only_at(column, nodes, len(self.columns)):
                reason = "holds the labels"
            elif _is_an_id(name, column):
                reason = "only numbers the nodes"
            else:
                kept.append((name, column))
                continue
            message = f"the column {name!r} {reason}, and is left out of the features"
            warn(message)
        return Table([name for name, _ in kept], [column for _, column in kept])


class Column(NamedTuple):
    """How one column is encoded. Model files hold these fields."""

    name: str
    levels: list[str] | None = None  # of a category: each gets a column of 0 and 1
    fill: float = math.nan  # for missing numbers
    flagged: bool = False  # whether a further column says where numbers are missing
    date_order: str | None = None  # of day, month and year, if dates come as text

    @classmethod
    def fit(cls, name: str, values: Array) -> "Column":
        if values.dtype.kind == "f":
            present = values[~np.isnan(values)]
            fill = float(np.median(present)) if len(present) else 0.0
            return cls(name, fill=fill, flagged=0 < len(present) < len(values))
        counts = Counter(values.tolist())
        orders = orders_of(counts) if any(counts) else []
        if len(orders) == 1:
            return cls.fit(name, _read_dates(values, orders[0]))._replace(date_order=orders[0])
        levels = sorted(level for level, count in counts.most_common(MOST_LEVELS) if count > 1)
        if orders:
            warn(
                f"the column {name!r} holds dates such as {max(counts)!r}, in which the day or "
                "the month could be first, so it is taken for a category. To use them as times, "
                "write them as year-month-day"
            )
        elif sum(counts[level] for level in levels) < len(values) / 2:
            warn(
                f"the column {name!r} holds text such as {max(counts)!r} that seldom repeats, and "
                "only repeated text is used. If it is a quantity, convert it to numbers"
            )
        else:
            words = [text for text in counts if text and math.isnan(_number(text))]
            if words and len(counts) - len(words) > max(MOST_NUMBERED_LEVELS, len(words)):
                warn(
                    f"the column {name!r} has {words[0]!r} among its numbers, and is taken for a "
                    "category. If it is a quantity, use pd.to_numeric(column, errors='coerce')"
                )
        return cls(name, levels)

    def encode(self, values: Array) -> Any:
        if self.levels is not None:
            places = {level: k for k, level in enumerate(self.levels)}
            if values.dtype.kind == "f":  # without its other levels, "yes" or "01" is read as 1
                places = {f"{_number(level):.15g}": k for level, k in places.items()} | places
            codes = np.array([places.get(text, -1) for text in _texts(values)])
            rows = np.flatnonzero(codes >= 0)
            if any(self.levels) and not len(rows):
                warn(
                    f"the column {self.name!r} has none of the values that the model knows, such "
                    f"as {self.levels[-1]!r}, so it goes unused"
                )
            shape = len(values), len(self.levels)
            return sp.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=shape)
        if values.dtype.kind != "f":  # dates may come as text, even if they did not when fitting
            orders = [self.date_order] if self.date_order else orders_of(set(values))
            if len(orders) == 1:
                values = _read_dates(values, orders[0])
        if values.dtype.kind != "f":
            raise TypeError(f"the column {self.name!r} must hold numbers, not {max(values)!r}")
        missing = np.isnan(values)
        filled = np.where(missing, self.fill, values)
        if self.flagged:
            return np.column_stack([filled, missing])
        return filled[:, None]


def encode(columns: list[Column], table: Table) -> Any:
    """A matrix of the columns that a model knows, found by name. Others are ignored."""
    found = table.columns
    if table.names != [column.name for column in columns]:
        places = {name: k for k, name in enumerate(table.names)}
        for name, count in Counter(column.name for column in columns).items():
            if name not in places or count > 1:
                raise ValueError(
                    f"the features need one column named {name!r}, as when the model was trained"
                )
        found = [table.columns[places[column.name]] for column in columns]
    parts = [column.encode(values) for column, values in zip(columns, found)]
    dense = [part for part in parts if not sp.issparse(part)]
    sparse = [part for part in parts if sp.issparse(part)]
    if not sparse:
        return np.hstack(dense)
    if dense:
        sparse.insert(0, sp.csr_array(np.hstack(dense)))
    return sp.hstack(sparse, "csr")


def encoded_names(columns: list[Column]) -> list[str]:
    """For each column of `encode`, the name of its source. Numbers come before categories."""
    numbers = [c.name for c in columns if c.levels is None for _ in range(1 + c.flagged)]
    return numbers + [c.name for c in columns for _ in c.levels or []]


def _from_pandas(column: Any) -> Array:
    """A Series as an array, with its several kinds of missing value as NaN, NaT or None."""
    if column.dtype.name.startswith("period"):
        column = column.dt.start_time
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind == "M" and column.dt.tz:
        column = column.dt.tz_convert(None)
    if column.dtype.kind in "mM":
        return np.asarray(column)
    return column.to_numpy(object, na_value=None)


def _read_column(name: str, column: Any) -> Array:
    """Floats or text, as `Table` holds them. Dates and durations become seconds."""
    if not hasattr(column, "isna"):
        values = np.asarray(column)
    elif column.dtype.name == "category":  # text, even if its levels are numbers
        return _texts(column.astype(object).to_numpy(object, na_value=None))
    else:
        values = _from_pandas(column)
    if values.dtype.kind in "mM":
        microseconds = values.astype(f"{values.dtype.kind}8[us]").astype(np.int64)
        return np.where(np.isnat(values), np.nan, microseconds / 1e6)
    if values.dtype.kind not in "biuf":
        cells = values.tolist()
        if odd := [cell for cell in cells if isinstance(cell, complex | list | np.ndarray)]:
            raise TypeError(f"the column {name!r} must hold real numbers or text, not {odd[0]!r}")
        if all(isinstance(cell, datetime.date | None) for cell in cells):
            return np.array([math.nan if cell is None else seconds_of(cell) for cell in cells])
        if not all(isinstance(cell, numbers.Number | np.bool_ | None) for cell in cells):
            return _texts(values)
    values = values.astype(np.float64)
    if np.isinf(values).any():
        raise ValueError(
            f"the column {name!r} is infinite at node {np.isinf(values).argmax()}; "
            "give NaN for a missing value"
        )
    return values


def _read_dates(values: Array, order: str) -> Array:
    seconds = {text: read_date(text, order) for text in set(values)}
    return np.array([seconds[text] for text in values])


def _number(text: str) -> float:
    """What a file's reader makes of this cell in a column of numbers or booleans, or else NaN."""
    try:
        return float(BOOLEANS.get(text.lower(), text))
    except ValueError:
        return math.nan


def _as_numbers(values: Array) -> Array | None:
    """None if some text is no number."""
    if values.dtype != object:
        return values
    found = {text: _number(text) for text in set(values)}
    if any(text and math.isnan(number) for text, number in found.items()):
        return None
    return np.array([found[text] for text in values])


def _texts(values: Array) -> Array:
    """3, 3.0 and "3" are one level, and so are two ways to store an accent."""

    def text(cell: Any) -> str:
        if isinstance(cell, float | bool | None):
            return "" if cell is None or cell != cell else f"{cell:.15g}"
        return unicodedata.normalize("NFC", str(cell))

    return np.array([*map(text, values.tolist())], object)


def _in_one_kind(first: Array, second: Array) -> tuple[Array, Array]:
    """Both columns as numbers if they can be, and otherwise both as text."""
    first_numbers, second_numbers = _as_numbers(first), _as_numbers(second)
    if first_numbers is None or second_numbers is None:
        return _texts(first), _texts(second)
    return first_numbers, second_numbers


def is_no_accident(differing: Array, labelled: int, n: int, columns: int) -> Array:
    """For columns that have one value at every unlabelled node, and others at so many nodes.

    Such a column was made from the labels. It would score well on them, and tell nothing elsewhere.
    """
    return differing * math.log(labelled / n) < math.log(CONFINED / columns)


def _is_only_at(column: Array, nodes: Array, columns: int) -> bool:
    codes = np.unique(column, return_inverse=True)[1]
    elsewhere = np.unique(np.delete(codes, nodes))
    if len(elsewhere) != 1:
        return False
    differing = np.count_nonzero(codes != elsewhere)
    return bool(is_no_accident(differing, len(nodes), len(column), columns))


def _is_an_id(name: str, column: Array) -> bool:
    if column.dtype == object or not ID_NAME.search(name):
        return False
    return bool((column == column.round()).all()) and len(np.unique(column)) == len(column)


def _is_answer(column: Array, nodes: Array, answer: Array, same_name: bool) -> bool:
    """Whether a column equals the labels, and cannot merely be a very good feature."""
    if column.dtype != answer.dtype:
        # A few rows rule out most columns, and spare converting the rest.
        head, answer_head = _as_numbers(column[nodes[:5]]), _as_numbers(answer[:5])
        if head is None or answer_head is None or (abs(head - answer_head) > 0).any():
            return False
        column, answer = _in_one_kind(column, answer)
    known = answer != "" if answer.dtype == object else ~np.isnan(answer)
    if not (column[nodes] == answer)[known].all():
        return False
    # The column matches. A feature could do that by merit, but hardly with y's name or its words.
    if same_name or any(isinstance(text, str) and text[:1].isalpha() for text in answer):
        return True
    elsewhere = np.unique(np.delete(column, nodes[known]))
    if len(elsewhere) == 1 and elsewhere[0] not in answer[known]:  # a mark for unknown
        return True
    # The chance of the match, if each node drew its value at random from the column's.
    values, counts = np.unique(column, return_counts=True)
    chances = counts[np.searchsorted(values, answer[known])] / len(column)
    return bool(np.log(chances).sum() < math.log(COINCIDENCE))
