"""Formats that state their size and number their nodes from 1: Matrix Market, METIS, DIMACS."""

import csv
import io
import re
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from .._backend import Array
from .listing import Listing, numbered_ids
from .numbers import read_csv, to_float
from .source import FileError, blank_comments, refuse, windows

METIS_HEADER = rb"(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d+))?)?"
_BANNER = re.compile(
    rb"(?i)%MatrixMarket\s+matrix\s+(coordinate|array)\s+(?:unsigned-)?"
    rb"(real|double|integer|pattern)\s+(general|symmetric|hermitian)"
)
_ONE_A_LINE = bytes.maketrans(b" \t", b"\n\n")


def read_mtx(text: bytes) -> Listing:
    if not (banner := _BANNER.search(text, 0, 1000)):
        raise FileError("it needs a banner: real, integer or pattern, and general or symmetric")
    layout, field, symmetry = (word.decode().lower() for word in banner.groups())
    kind: Any = "matrix" if symmetry == "general" else "half"
    about = f"{layout} {field} {symmetry}"
    if layout == "coordinate" and (plain := _plain_mtx(text, field)):
        return Listing(*plain, kind, about)
    sizes = rb"(\d+)[ \t]+(\d+)" + (rb"[ \t]+(\d+)" if layout == "coordinate" else rb"()")
    size, values, counts = _numbers(blank_comments(text, b"%")[0], sizes, "the size")
    n, columns, m = (int(part or 0) for part in size)
    if n != columns:
        raise FileError(f"an adjacency must be square, not {n} × {columns}")
    if layout == "array":
        general = symmetry == "general"
        values = _rows(values, counts, 1, n * n if general else n * (n + 1) // 2)[0][:, 0]
        ids = numbered_ids(n, len(values))
        cols, rows = np.indices((n, n)).reshape(2, -1) if general else np.triu_indices(n)
        entries = sp.coo_array((values, (rows, cols)), (n, n))
    elif field == "pattern" and len(values) == 3 * m > 0:
        raise FileError("it has weights; change the banner from 'pattern' to 'real'")
    else:
        ids, entries = _entries(n, *_rows(values, counts, 2 if field == "pattern" else 3, m))
    if field == "integer":
        problem = "this is not an integer; change the banner to say 'real'"
        refuse(entries.data != np.floor(entries.data), np.flatnonzero(counts), problem)
    return Listing(ids, entries, kind, about)


def _plain_mtx(text: bytes, field: str) -> tuple[Array, sp.coo_array] | None:
    """The quick way. SciPy cuts odd numbers short, so it gets only lines as programs write them."""
    if not (size := re.match(rb"(?:%.*+\n)++(\d+) \1 (\d+)(?=\n)", text)):
        return None
    body, m, line = text[size.end() :], int(size[2]), b" \n" if field == "pattern" else b"  \n"
    # Without its digits, every line must look the same.
    signs = body.translate(bytes.maketrans(b"E+", b"e-"), b"0123456789")[1:]
    if field in ("real", "double"):
        exponents = [rb"%c(?![-+]?\d+\n)" % letter for letter in b"eE" if letter in body]
        gaps = ((np.maximum(part[1:], part[:-1]) <= 32).any() for part in windows(body))
        if any(gaps) or any(re.search(odd, body) for odd in exponents):
            return None
        signs = signs.replace(b"e-\n", b"\n").replace(b"e\n", b"\n").replace(b".\n", b"\n")
    if len(signs) != m * len(line) or signs != line * m:
        return None
    ids, field = numbered_ids(int(size[1]), m), "pattern" if field == "pattern" else "real"
    head = f"%%MatrixMarket matrix coordinate {field} general\n{len(ids)} {len(ids)} {m}"
    try:
        entries = scipy.io.mmread(io.BytesIO(head.encode() + body), spmatrix=False)
    except (ValueError, OverflowError):
        return None
    return (ids, entries) if np.isfinite(entries.data).all() else None


def read_metis(text: bytes) -> Listing:
    text, comments = blank_comments(text, b"%")
    (n, m, code, ncon), values, counts = _numbers(text, METIS_HEADER, "'nodes edges [fmt [ncon]]'")
    sized, heavy, weighted = map(int, code.zfill(3))
    lead, step = sized + heavy * int(ncon or 1), 1 + weighted  # numbers for a node and a neighbour
    total = int(n) * lead + 2 * int(m) * step
    if len(values) != total:
        raise FileError(f"its header claims {total:,} numbers, but {len(values):,} follow")
    # An empty line is a node with no neighbours, but a comment is no node.
    top, lines = _first_line(text), np.repeat(np.arange(len(counts)), counts)
    nodes = lines - top - np.searchsorted([k for k in comments if k > top], lines)
    place = np.arange(total) - np.searchsorted(lines, lines) - lead
    short = (counts > 0) & ((counts < lead) | ((counts - lead) % step != 0))
    refuse(short, range(len(counts)), "a weight is missing")
    at = np.flatnonzero((place >= 0) & (place % step == 0))
    rows = np.column_stack([nodes[at], *(values[at + k] for k in range(step))])
    ids, entries = _entries(int(n), rows, lines[at])
    A = entries.tocsr()
    if A.nnz < len(at) or A.diagonal().any() or (A != A.T).nnz:
        raise FileError("each edge must be listed once at each of its two ends, with one weight")
    about = "neighbours" + " and weights" * weighted + "; node weights are left out" * bool(lead)
    return Listing(ids, entries, "matrix", about)


def read_dimacs(text: bytes) -> Listing:
    text = blank_comments(text, b"cn")[0]  # an "n" line describes a node
    text = re.sub(rb"\n[ \t]*[ae](?=[ \t])", b"\n", text)
    header = rb"p[ \t]+(sp|max|edges?|col|clq|tw|ds)[ \t]+(\d+)[ \t]+(\d+)"
    (problem, n, m), values, counts = _numbers(text, header, "'p sp|edge|tw nodes edges'")
    arcs = problem in ("sp", "max")
    width = 3 if arcs or counts.max() == 3 else 2
    twice = not arcs and len(values) == 2 * width * int(m)  # some list both directions
    ids, entries = _entries(int(n), *_rows(values, counts, width, int(m) * (1 + twice)))
    about = f"p {problem}: from, to" + ", weight" * (width - 2)
    return Listing(ids, entries, "arcs" if arcs else "edges", about)


def _first_line(text: bytes) -> int:
    return text.count(b"\n", 0, len(text) - len(text.lstrip())) + 1


def _numbers(text: bytes, header: bytes, form: str) -> tuple[list[str], Array, Array]:
    """The header's parts, then every number after it, and how many of them each line has."""
    if not (found := re.match(rb"\s*%b[ \t]*(?=\n|\Z)" % header, text)):
        raise FileError(f"this line should give {form}", _first_line(text))
    body = text[found.end() :]
    data = np.frombuffer(body, np.uint8)
    starts = np.flatnonzero((data[:-1] <= 32) & (data[1:] > 32))
    counts = np.diff(np.searchsorted(starts, np.flatnonzero(data == 10)), append=len(starts))
    counts = np.pad(counts, (_first_line(text) + 1, 0))
    try:
        stream = io.BytesIO(b"0" + body.translate(_ONE_A_LINE))
        values = read_csv(stream, dtype=float, sep=" ", quoting=csv.QUOTE_NONE)[0].to_numpy()[1:]
    except ValueError:
        values = np.array([to_float(word.decode()) for word in re.findall(rb"[^\0- ]+", body)])
    if not (finite := np.isfinite(values)).all():
        word = body[starts[k := finite.argmin()] :][:40].split()[0].decode(errors="replace")
        raise FileError(f"{word!r} is not a finite number", np.sum(counts.cumsum() <= k))
    return [part.decode() for part in found.groups(b"")], values, counts


def _rows(values: Array, counts: Array, width: int, claimed: int) -> tuple[Array, Array]:
    problem = f"by the header, the count of numbers on each line must be {width}"
    refuse((counts != 0) & (counts != width), range(len(counts)), problem)
    if len(lines := np.flatnonzero(counts)) != claimed:
        raise FileError(f"its header claims {claimed:,} entries, but {len(lines):,} follow")
    return values.reshape(-1, width), lines


def _entries(n: int, rows: Array, lines: Array) -> tuple[Array, sp.coo_array]:
    ids = numbered_ids(n, len(rows))
    ends = [rows[:, k].clip(1, n).astype(np.int32) for k in (0, 1)]
    wrong = (ends[0] != rows[:, 0]) | (ends[1] != rows[:, 1])
    refuse(wrong, lines, f"a node must be a whole number from 1 to {n}")
    weights = rows[:, 2] if rows.shape[1] == 3 else np.ones(len(rows))
    return ids, sp.coo_array((weights, (ends[0] - 1, ends[1] - 1)), (n, n))
