"""Edge lists, plain and KONECT's: which columns are which, and what the ids are."""

import re
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .._errors import warn
from .columns import factorize, pandas, stack
from .formulas import unprotect_all
from .headers import count_header_words, is_header
from .listing import Listing, numbered_ids
from .numbers import read_numbers
from .source import FileError, refuse
from .table import TextTable

_NODE = r"([\s_.-]?(node|nid|id|name|vertex))*"
# What a column's name says that it holds.
_SOURCE = (
    rf"(source|src|from|origin|start|(source|from)[\s_.-]\w+|(node|vertex|id)\W?_?[1a]){_NODE}"
)
_TARGET = (
    rf"(target|dst|dest(ination)?|to|end|(target|to)[\s_.-]\w+|(node|vertex|id)\W?_?[2b]){_NODE}"
)
_WEIGHT = r"weights?"
_NO_WEIGHT = (
    r"(edge[\s_]?)?(id|key|label|type|kind|date|year|time|timestamp|(remark|note|comment)s?)"
)
_NO_NODE = (
    r"(edge[\s_]?)?(weight|value|cost|distance|length|score|count|rating|time|timestamp|type)"
)
# The two kinds of node in a table of ratings, purchases or authorships.
_ID = r"s?[\s_.-]?(id|idx|index|code|name)?"
_PERSON = rf"uid|(user|customer|buyer|reviewer|author|actor|member|student|patient){_ID}"
_THING = (
    r"iid|(item|product|stock|movie|film|anime|book|article|paper|song|track|artist|game|recipe"
    rf"|business|restaurant|group|course|drug){_ID}"
)
_UNDIRECTED_GRAPH = r"(?i)\W*undirected (graph|network)"
_SAY = "say which with header= (--header or --no-header)"
_CHOOSE = "name the columns to use with columns= (--columns)"


class _Edges(NamedTuple):
    ids: Array
    ends: Array  # shape (2, edges): places in `ids`
    weights: Array
    lines: Array = None  # of each edge, if they are known


def read_edge_list(table: TextTable, header: bool | None, columns: Any, decimal: Any) -> Listing:
    if table.width < 2:
        raise FileError("an edge needs two node ids, but there is only one column", table.lines[0])
    header = _has_header(table) if header is None else bool(header)
    names = table.top[0] if header else _names_in_comment(table)
    used = _choose_columns(table, names) if columns is None else _places(table, names, columns)
    edges = _integer_edges(table, header, used, decimal)
    if edges is None:
        edges = _text_edges(table, header, used, decimal)
    ids, ends, weights, lines = edges
    table.require_no_id_in_comments(ids)
    if names:
        _require_kinds_apart([names[k] for k in used[:2]], ids, ends)
    entries = sp.coo_array((weights, tuple(ends)), shape=(len(ids), len(ids)))
    shown = [f"{k} ({names[k]})" if names and names[k] else k for k in used]
    weight = shown[2] if len(shown) == 3 else "none"
    heading = "a header" if header else "no header"
    about = f"from {shown[0]}, to {shown[1]}, weight {weight}; {heading}"
    listing = Listing(ids, entries, "arcs", about, f"{used[0]},{used[1]}", lines=lines)
    if names and len(used) == 3:
        listing = listing._replace(weight_name=names[used[2]])
    return _with_directions(listing, table, header, names)


def _require_kinds_apart(headings: list[str], ids: Array, ends: Array) -> None:
    """Users and films are often both numbered from 1, and would be taken for the same nodes."""
    if not (_named(_PERSON, headings) and _named(_THING, headings)):
        return
    shared = np.intersect1d(*ends)
    if len(shared):
        raise FileError(
            f"{headings[0]!r} and {headings[1]!r} are two kinds of node, but both have the id "
            f"{ids[shared[0]]!r}. Put a letter before the ids of one kind. If they are the same "
            "nodes, name the columns source and target"
        )


def _with_directions(listing: Listing, table: TextTable, skip: int, names: list[str]) -> Listing:
    """SNAP's files say in a comment that they are undirected, and Gephi's in a column."""
    if any(re.match(_UNDIRECTED_GRAPH, text) for text in table.comments.values()):
        return listing._replace(kind="edges")
    for k in _named("type", names):
        if table.top[-1][k].lower() in ("directed", "undirected"):
            codes, words = factorize(table.body(skip).columns[k])
            is_undirected = np.array([word.lower() == "undirected" for word in words.tolist()])
            return listing._replace(both_ways=is_undirected[codes])
    return listing


def read_konect(table: TextTable, columns: Any, decimal: Any) -> Listing:
    """A fourth column is a time, and each side of a bipartite graph is numbered from 1."""
    listing = read_edge_list(table, False, columns or range(min(table.width, 3)), decimal)
    # The first comment names the kind of graph. A second may count the edges and each side's nodes.
    comments = [text.lstrip("%").split() for text in table.comments.values()]
    banner = comments[0] if comments else []
    counts = comments[1] if len(comments) > 1 else []
    bipartite = banner[:1] == ["bip"]
    if bipartite or banner[:1] == ["sym"]:
        listing = listing._replace(kind="edges")
    if len(counts) == 3 and "".join(counts).isdecimal():
        m, left, right = map(int, counts)
        return _with_konect_numbers(listing, bipartite, m, (left, right))
    if bipartite:
        return _with_konect_numbers(listing, bipartite, 0, None)
    return listing


def _with_konect_numbers(
    listing: Listing, bipartite: bool, m: int, sides: tuple[int, int] | None
) -> Listing:
    """With a node for every number, listed or not. The header claims m edges, and any `sides`."""
    entries = listing.entries
    # An id that is no number, or too long for int64, becomes −1 and is refused below.
    numbers = np.array([int(x) - 1 if x.isdecimal() and len(x) < 18 else -1 for x in listing.ids])
    rows, cols = numbers[entries.row], numbers[entries.col]
    left, right = sides or (int(rows.max()) + 1, int(cols.max()) + 1)
    ids = numbered_ids(left + right if bipartite else max(left, right), entries.nnz)
    if entries.nnz < m:
        raise FileError(f"its header claims {m:,} edges, but {entries.nnz:,} follow")
    if numbers.min() < 0 or rows.max() >= left or cols.max() >= right:
        raise FileError(f"its edges must go from the nodes 1 to {left} to the nodes 1 to {right}")
    if bipartite:
        ids = np.concatenate(["L" + ids[:left], "R" + ids[:right]])
        cols = cols + left
    entries = sp.coo_array((entries.data, (rows, cols)), (len(ids), len(ids)))
    return listing._replace(ids=ids, entries=entries)


def _has_header(table: TextTable) -> bool:
    first = table.top[0]
    if first == ["0", "1", "2"] and table.top[1:] and all("." in row[2] for row in table.top[1:]):
        raise FileError(
            f"this may be the header that pandas writes, or an edge; {_SAY}", table.lines[0]
        )
    near = {cell for row in table.top if row != first for cell in row[:2]}
    found = is_header(table.top, [0, 1], lambda cell: cell in near)
    if found is not None:
        return found
    columns = table.body(1).columns
    _, ids = factorize(stack(columns[:2], axis=0))
    if {*first[:2]} & {*ids}:
        return False
    raise FileError(
        f"{' '.join(first[:3])!r} could be a header or an edge, since neither name occurs again; "
        + _SAY,
        table.lines[0],
    )


def _names_in_comment(table: TextTable) -> list[str]:
    """A header that is commented out, as in "# weight source target"."""
    above = [text for line, text in table.comments.items() if line < table.lines[0]]
    names = table.split(above[-1][1:]) if above else []
    return names if len(names) == table.width and count_header_words(names) >= 2 else []


def _places(table: TextTable, names: list[str], chosen: Any) -> list[int]:
    named = {name.lower(): k for k, name in reversed([*enumerate(names)])}  # the first one wins
    places = [named.get(c.lower(), -1) if isinstance(c, str) else c for c in chosen]
    if len(places) not in (2, 3) or len({*places} & {*range(table.width)}) < len(places):
        raise FileError(
            "columns must be the two ends and any weight, as header names or numbers from 0 to "
            f"{table.width - 1}, not {list(chosen)}; the file begins {table.top[0]}"
        )
    return places


def _choose_columns(table: TextTable, names: list[str]) -> list[int]:
    """The places of the two ends, and of the weight if there is one."""
    source = _named(_SOURCE, names)
    target = _named(_TARGET, names)
    weight = _named(_WEIGHT, names)
    not_weights = _named(_NO_WEIGHT, names)
    not_nodes = _named(_NO_NODE, names)
    first = 1 if _has_row_labels(table, names, bool(source and target)) else 0
    free = [k for k in range(first, table.width) if k not in weight]
    if len(free) > 2:  # "id" or "label" may head an end only if there is no other choice
        not_nodes += not_weights
    ends = source + target if len(source) == len(target) == 1 else free[:2]
    line = next(line for line, row in zip(table.lines, table.top) if row[-1])
    if len(ends) < 2 or {*ends} & {*not_nodes}:
        advice = f"add the one that is lost, or {_CHOOSE}"
        raise FileError(f"the header {names} may lack a column of nodes; {advice}", line)
    if table.top[-1][-1].endswith("}"):
        raise FileError("edge data is not read; use NetworkX's write_weighted_edgelist", line)
    if not weight:
        weight = [k for k in free if k not in ends + not_weights]
    if len(weight) > 1 or (names and not names[-1]):
        raise FileError(
            f"there are {table.width} columns, and no telling which is the weight; in an edge "
            f"list, {_CHOOSE}. A table of weights must be square, with format='table' (--format)",
            line,
        )
    if ends[:1] == target or ends[1:] == source:
        ends.reverse()
    return ends + weight


def _has_row_labels(table: TextTable, names: list[str], names_both_ends: bool) -> bool:
    """pandas and R put them under a blank corner. But so does pandas the nodes of an index."""
    if names[:1] != [""] or not names[1]:
        return False
    labels = [row[0] for row in table.top[1:]]
    if names_both_ends or (all(map(str.isdecimal, labels)) and len({*labels}) == len(labels)):
        return True
    raise FileError(
        f"the first column has no name, and may hold nodes or only label the rows; {_CHOOSE}. A "
        "table of weights must be square, with format='table' (--format)",
        table.lines[0],
    )


def _named(pattern: str, names: list[str]) -> list[int]:
    return [k for k, name in enumerate(names) if re.fullmatch(pattern, name, re.IGNORECASE)]


def _integer_edges(table: TextTable, skip: int, used: list[int], decimal: Any) -> _Edges | None:
    """The quick way, for plain integer ids. None if the text needs a closer look."""
    is_weighted = len(used) == 3
    if not "".join(row[k] for row in table.top[skip:] for k in used[:2]).isdecimal():
        return None
    if is_weighted and (decimal == "," or table.separator == ";"):  # 1.000 may be a thousand
        return None
    columns = table.typed(skip)
    if columns is None:
        return None
    ends = np.array([columns[k] for k in used[:2]])
    if ends.dtype != np.int64 or ends.min() < 0:
        return None
    weights = columns[used[2]] if is_weighted else np.ones(ends.shape[1])
    if weights.dtype.kind not in "if" or not (np.isfinite(weights) & (weights >= 0)).all():
        return None
    if ends.max() < 2 * ends.size:  # a flag for every number takes no more room than the edges
        numbers, ends = _renumbered(ends)
    else:
        ends, numbers = pandas().factorize(ends.ravel(), sort=True)
    ids = np.array([*map(str, numbers.tolist())], object)
    return _Edges(ids, ends.reshape(2, -1), weights.astype(float))


def _text_edges(table: TextTable, skip: int, used: list[int], decimal: Any) -> _Edges:
    columns, lines, decimal = table.body(skip, used[2:], decimal)
    codes, texts = factorize(stack([columns[k] for k in used[:2]], axis=0))
    ends = codes.reshape(2, -1)
    ids = texts.tolist()
    header = [table.top[0][k] for k in used[:2]] if skip else []
    _require_only_edges(ids, ends, lines, header)
    twins = {name[:-2] for name in ids if name.endswith(".0")}.intersection(ids)
    if twins:
        warn(f"{min(twins)} and {min(twins)}.0 are different nodes")

    weights = np.ones(len(lines))
    if len(used) == 3:
        cells = [columns[used[2]]]
        weights = read_numbers(cells, lines, ["the weight"], table.separator, decimal)[:, 0]
    ids = unprotect_all(ids).tolist()
    # The order of the nodes should not depend on that of the rows.
    order = sorted(range(len(ids)), key=ids.__getitem__)
    if all(map(str.isdecimal, ids)):
        order.sort(key=lambda k: len(ids[k]))  # the sort is stable, so this orders them as numbers
    return _Edges(
        np.array(ids, object)[order], np.argsort(order).astype(np.int32)[ends], weights, lines
    )


def _require_only_edges(ids: list[str], ends: Array, lines: Array, header: list[str]) -> None:
    """Refuse a line that lacks an id, ends in a comment, or repeats the header."""

    def refuse_lines(marked: set[str], which_ends: Any, problem: str) -> None:
        if marked and not marked.isdisjoint(ids):
            is_marked = np.array([name in marked for name in ids])
            refuse(which_ends(is_marked[ends], axis=0), lines, problem)

    words = [name for name in ids if not name[-1:].isdigit()]
    if len(words) == 2 and len(ids) > 2 and count_header_words(words) == 2:
        header = words  # among numbered nodes, these can only be a header that is out of place
    refuse_lines({""}, np.any, "an edge needs two node ids")
    refuse_lines(
        {name for name in ids if " # " in name}, np.any, "a comment needs a line of its own"
    )
    refuse_lines({*header}, np.all, "the header is repeated; remove this line")


def _renumbered(ends: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, for small integers, without sorting."""
    present = np.zeros(ends.max() + 1, bool)
    present[ends] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[ends]
