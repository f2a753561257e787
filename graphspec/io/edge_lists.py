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
    try:
        with warnings.catch_warnings(action="error"):  # that a column has mixed types
            frame = table.rows(
                skip, None, na_filter=False, skip_blank_lines=True, float_precision="round_trip"
            )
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
    cells = table.cells(skip)
    if strict and cells.shape[1] > table.width:
        raise table.error(
            cells.index[(cells[table.width] != "").argmax()],
            "it has more cells than the rows above",
        )
    ends = cells[used[:2]].to_numpy(object)
    codes, ids = pandas().factorize(ends.ravel())
    if (ids == "").any():
        raise table.error(
            cells.index[(ends == "").any(axis=1).argmax()], "an edge needs two node ids"
        )
    header = (table.top[0] + [""] * table.width) if skip else None
    again = (
        (ends == [header[k] for k in used[:2]]).all(axis=1) if header else np.zeros(len(ends), bool)
    )
    words = [k for k, name in enumerate(ids) if not name[-1].isdigit()]
    if len(words) == 2 < len(ids) and all(map(is_header_word, ids[words])):  # among numbered nodes
        again |= np.isin(codes, words).reshape(-1, 2).all(axis=1)
    if again.any():
        raise table.error(cells.index[again.argmax()], "the header is repeated; remove this line")
    if commented := next((name for name in ids if " # " in name), None):
        raise table.error(
            cells.index[(ends == commented).any(axis=1).argmax()],
            "a comment needs a line of its own",
        )
    table.require_no_id_in_comments(ids)
    whole = {name[:-2] for name in ids if name.endswith(".0")}
    if whole and (twins := whole.intersection(ids)):
        warnings.warn(
            f"{table.path}: {min(twins)} and {min(twins)}.0 are different nodes", stacklevel=4
        )
    weights = np.ones(len(ends))
    if len(used) == 3:
        weights = read_numbers(table, cells[used[2:]], ["the weight"], decimal)[:, 0]
        if (weights < 0).any():
            raise table.error(
                cells.index[weights.argmin()], f"the weight {weights.min():g} is negative"
            )
    ids = np.array([*map(unprotect, ids)], object)
    # The order of the nodes should not depend on that of the rows.
    keys = [(len(name), name) for name in ids] if all(map(str.isdecimal, ids)) else ids.tolist()
    order = np.array(sorted(range(len(ids)), key=keys.__getitem__))
    return Edges(ids[order], np.argsort(order)[codes].reshape(-1, 2), weights)
