"""Edge lists: which row is the header, which columns are which, and what the ids are."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from .formulas import unprotect
from .numbers import read_numbers
from .text import TextTable, is_header_word, is_number, pandas

_ROLES = [
    re.compile(rf"(?i)({words})([\s_.-]?(node|nid|id|name|vertex))*")
    for words in (
        r"source|src|from|origin|start|(source|from)[\s_.-]\w+|(node|vertex|id)[\s_.-]?[1a]",
        r"target|dst|dest|destination|to|end|(target|to)[\s_.-]\w+|(node|vertex|id)[\s_.-]?[2b]",
        r"weights?",
    )
]
_NOT_WEIGHTS = re.compile(r"(?i)(edge[\s_]?)?(id|key|label|type|kind|date|year|time|timestamp)")
_CHOOSE = "name the columns to use with columns= (--columns)"


class Edges(NamedTuple):
    ids: Array
    ends: Array  # (edges, 2), as places in `ids`
    weights: Array


def read_edges(table: TextTable, header: bool | None, columns: Any, decimal: str | None) -> Edges:
    has_header = _has_header(table) if header is None else header
    used = _columns(table, table.top[0] if has_header else _names_in_comment(table), columns)
    strict = columns is None and not has_header
    return _integer_edges(table, has_header, used, decimal) or _text_edges(
        table, has_header, used, decimal, strict
    )


def _has_header(table: TextTable) -> bool:
    first, below = table.top[0], table.top[1:]
    if first[0] == "" and len(first) > 2:
        return True
    if all(is_header_word(cell) and cell.isalpha() for cell in first[:2]):
        below = [row for row in below if row != first]  # files that were joined repeat it
    ends, ids = first[:2], [cell for row in below for cell in row[:2]]
    numbered, weighed = all(map(is_number, ids)), any(map(is_number, first[2:]))
    if len(ends) < 2 or {*ends} & {*ids} or (numbered and all(map(is_number, ends))):
        return False
    if not any(map(is_number, first)):
        stems = {cell.rstrip("0123456789") for cell in ids}
        alike = any(cell[-1:].isdigit() and cell.rstrip("0123456789") in stems for cell in ends)
        over_numbers = any(
            all(is_number(cell) for row in below for cell in row[k : k + 1]) and len(below[0]) > k
            for k in range(len(first) if below else 0)
        )
        if over_numbers or (sum(map(is_header_word, first)) >= 2 and not alike):
            return True
    same_kind = any(map(is_number, ends)) == any(map(is_number, ids)) and numbered == all(
        map(is_number, ends)
    )
    if not below or (weighed and same_kind) or table.cells(1).iloc[:, :2].isin(ends).any(axis=None):
        return False
    raise table.error(
        table.first_line,
        f"{' '.join(first[:3])!r} could be a header or an edge, since neither name occurs again; "
        "say which with header= (--header or --no-header)",
    )


def _names_in_comment(table: TextTable) -> list[str] | None:
    """A header that is commented out, as in "# weight source target"."""
    above = [table.split(text[1:]) for line, text in table.comments if line < table.first_line]
    names = above[-1] if above else []
    return names if len(names) == table.width and sum(map(is_header_word, names)) >= 2 else None


def _columns(table: TextTable, names: list[str] | None, chosen: Any) -> list[int]:
    """The places of the two ends, and of the weight if there is one."""
    if chosen is not None:
        lowered = [name.lower() for name in names or []]
        places = [
            lowered.index(c.lower()) if isinstance(c, str) and c.lower() in lowered else c
            for c in chosen
        ]
        if (
            len(set(places)) != len(places)
            or len(places) not in (2, 3)
            or any(p not in range(table.width) for p in places)
        ):
            raise ValueError(
                f"columns must be the two ends and any weight, as header names or numbers "
                f"from 0 to {table.width - 1}, not {list(chosen)}; "
                f"{table.path} begins {table.top[0]}"
            )
        return places
    if table.width < 2:
        raise table.error(
            table.first_line, "an edge needs two node ids, but there is only one column"
        )
    names = names or []
    found = [[k for k, name in enumerate(names) if role.fullmatch(name)] for role in _ROLES]
    named = [k for k in range(table.width) if k >= len(names) or names[k] or k > 0]
    ends = (
        found[0] + found[1]
        if len(found[0]) == len(found[1]) == 1
        else [k for k in named if k not in found[2]][:2]
    )
    rest = [
        k
        for k in named
        if k not in ends and not (k < len(names) and _NOT_WEIGHTS.fullmatch(names[k]))
    ]
    weight = found[2] or rest
    if len(names) > 2 and names[1:] == [row[0] for row in table.top[1:]][: len(names) - 1]:
        raise table.error(table.first_line, "this is a square matrix; save it as a list of edges")
    if (
        len(named) > 2 + len(found[2])
        and ends[0] < len(names)
        and _NOT_WEIGHTS.fullmatch(names[ends[0]])
    ):
        raise table.error(table.first_line, f"{names[ends[0]]!r} may not hold nodes; {_CHOOSE}")
    if table.top[-1][-1].endswith("}"):
        raise table.error(
            table.first_line, "edge data is not read; use NetworkX's write_weighted_edgelist"
        )
    if len(weight) > 1 or (names and table.width > len(names)):
        wide = next(k for k, row in enumerate(table.top) if len(row) == table.width)
        raise table.error(
            table.line_of(wide),
            f"there are {table.width} columns, and no telling which is the weight; {_CHOOSE}",
        )
    return ends + weight


def _integer_edges(
    table: TextTable, skip: bool, used: list[int], decimal: str | None
) -> Edges | None:
    """The quick way, for plain integer ids. None if the text needs a closer look."""
    plain = all(row[k].isdecimal() for row in table.top[skip:] for k in used[:2] if k < len(row))
    commas = decimal == "," or (table.separator == ";" and len(used) == 3)
    if not plain or commas or len(table.top) <= skip or table.may_have_padded_integers():
        return None
    pd = pandas()
    # Before 3.1, pandas by default gets the last digits of a number wrong.
    exact = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            frame = table.rows(skip, None, na_filter=False, skip_blank_lines=True, **exact)
    except (ValueError, Warning):
        return None
    if any(frame[k].dtype != np.int64 for k in used[:2]) or frame.shape[1] > table.width:
        return None
    weights = frame[used[2]].to_numpy() if len(used) == 3 else np.ones(len(frame))
    if weights.dtype.kind not in "if" or not (np.isfinite(weights) & (weights >= 0)).all():
        return None
    ends = frame[used[:2]].to_numpy()
    if ends.max() < 4 * len(ends):
        present = np.zeros(ends.max() + 1, bool)
        present[ends] = True
        ids, ends = np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]
    else:
        codes, ids = pandas().factorize(ends.ravel("F"), sort=True)
        ends = codes.reshape(2, -1).T
    return Edges(np.array([*map(str, ids.tolist())], object), ends, weights.astype(np.float64))


def _text_edges(
    table: TextTable, skip: bool, used: list[int], decimal: str | None, strict: bool
) -> Edges:
    codes, texts, lines = table.coded(skip)

    def refuse(rows: Array, problem: str) -> None:
        if rows.any():
            raise table.error(lines[rows.argmax()], problem)

    if strict:
        refuse(
            (texts != "")[codes[:, table.width :]].any(axis=1),
            "it has more cells than the rows above",
        )
    present = np.zeros(len(texts), bool)
    present[codes[:, used[:2]]] = True
    ids, ends = texts[present], (np.cumsum(present, dtype=np.int32) - 1)[codes[:, used[:2]]]

    def rows_with(marked: list[bool]) -> Array:
        """For each end of each edge, whether its id is marked."""
        return np.array(marked)[ends] if any(marked) else np.zeros((1, 2), bool)

    refuse(rows_with([not name for name in ids]).any(axis=1), "an edge needs two node ids")
    refuse(
        rows_with([" # " in name for name in ids]).any(axis=1), "a comment needs a line of its own"
    )
    words = [name for name in ids if not name[-1].isdigit()]
    header = [table.top[0][k] for k in used[:2] if skip and k < len(table.top[0])]
    if len(words) == 2 < len(ids) and all(map(is_header_word, words)):  # among numbered nodes
        header = words
    refuse(
        rows_with([name in header for name in ids]).all(axis=1),
        "the header is repeated; remove this line",
    )
    table.require_no_id_in_comments(ids)
    whole = {name[:-2] for name in ids if name.endswith(".0")}
    if whole and (twins := whole.intersection(ids)):
        warnings.warn(
            f"{table.path}: {min(twins)} and {min(twins)}.0 are different nodes", stacklevel=4
        )

    weights = np.ones(len(ends))
    if len(used) == 3:
        weights = read_numbers(table, codes[:, used[2:]], texts, lines, ["the weight"], decimal)[
            :, 0
        ]
        refuse(weights < 0, f"the weight {weights[(weights < 0).argmax()]:g} is negative")
    names = [*map(unprotect, ids)]
    # The order of the nodes should not depend on that of the rows.
    order = sorted(range(len(names)), key=names.__getitem__)
    if all(map(str.isdecimal, names)):
        order.sort(key=lambda k: len(names[k]))
    return Edges(np.array(names, object)[order], np.argsort(order).astype(np.int32)[ends], weights)
