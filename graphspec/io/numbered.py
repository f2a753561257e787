"""Formats that state their size and number their nodes from 1: Matrix Market, METIS, DIMACS."""

import io
import re
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from .._backend import Array
from .columns import SPACE
from .listing import Listing, numbered_ids
from .source import FileError, blank_comments, refuse, windows
from .words import numbers_by_line, word_at

METIS_HEADER = rb"(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d+))?)?"
_BANNER = re.compile(
    rb"(?i)%MatrixMarket\s+matrix\s+(coordinate|array)\s+(?:unsigned-)?"
    rb"(real|double|integer|pattern)\s+(general|symmetric|hermitian)"
)
_DIGITS = b"0123456789"


def read_mtx(text: bytes) -> Listing:
    banner = _BANNER.search(text, 0, 1000)
    if not banner:
        raise FileError("it needs a banner: real, integer or pattern, and general or symmetric")
    layout, field, symmetry = (word.decode().lower() for word in banner.groups())
    kind: Any = "matrix" if symmetry == "general" else "half"
    about = f"{layout} {field} {symmetry}"
    if layout == "coordinate":
        plain = _plain_mtx(text, field)
        if plain:
            return Listing(*plain, kind, about)
        size_line = rb"(\d+)[ \t]+(\d+)[ \t]+(\d+)"
    else:
        size_line = rb"(\d+)[ \t]+(\d+)()"  # with no count of entries
    size, values, counts = _numbers(blank_comments(text, b"%")[0], size_line, "the size")
    n, columns, m = (int(part or 0) for part in size)
    if n != columns:
        raise FileError(f"an adjacency must be square, not {n} × {columns}")
    if layout == "array":
        ids, entries = _array_entries(n, values, counts, symmetry)
    elif field == "pattern" and len(values) == 3 * m > 0:
        raise FileError("it has weights; change the banner from 'pattern' to 'real'")
    else:
        ids, entries = _entries(n, *_rows(values, counts, 2 if field == "pattern" else 3, m))
    if field == "integer":
        problem = "this is not an integer; change the banner to say 'real'"
        refuse(entries.data != np.floor(entries.data), np.flatnonzero(counts), problem)
    return Listing(ids, entries, kind, about)


def _array_entries(
    n: int, values: Array, counts: Array, symmetry: str
) -> tuple[Array, sp.coo_array]:
    """From a list of all entries by columns, or of the lower triangle's."""
    is_whole = symmetry == "general"
    claimed = n * n if is_whole else n * (n + 1) // 2
    values = _rows(values, counts, 1, claimed)[0][:, 0]
    ids = numbered_ids(n, len(values))
    cols, rows = np.indices((n, n)).reshape(2, -1) if is_whole else np.triu_indices(n)
    return ids, sp.coo_array((values, (rows, cols)), (n, n))


def _plain_mtx(text: bytes, field: str) -> tuple[Array, sp.coo_array] | None:
    """The quick way. SciPy cuts odd numbers short, so it gets only lines as programs write them."""
    size = re.match(rb"(?:%.*+\n)++(\d+) \1 (\d+)(?=\n)", text)
    if not size:
        return None
    m = int(size[2])
    if not _has_plain_lines(text, size.end(), m, field):
        return None
    ids = numbered_ids(int(size[1]), m)
    field = "pattern" if field == "pattern" else "real"
    head = f"%%MatrixMarket matrix coordinate {field} general\n{len(ids)} {len(ids)} {m}"
    try:
        stream = io.BytesIO(head.encode() + memoryview(text)[size.end() :])
        entries = scipy.io.mmread(stream, spmatrix=False)
    except (ValueError, OverflowError):
        return None
    return (ids, entries) if np.isfinite(entries.data).all() else None


def _has_plain_lines(text: bytes, start: int, m: int, field: str) -> bool:
    """Without its numbers, each of the m lines must be just the single spaces between them."""
    above = len(text[:start].translate(None, _DIGITS))
    signs = text.translate(bytes.maketrans(b"E+", b"e-"), _DIGITS)[above + 1 :]
    if field in ("real", "double"):
        if any(map(_has_odd_spelling, windows(memoryview(text)[start:]))):
            return False
        if any(map(_has_signs_out_of_order, windows(signs))):
            return False
        if not text.endswith(b"\n"):
            return False
        signs = signs.translate(None, b".e-")
    line = b" \n" if field == "pattern" else b"  \n"
    return len(signs) == m * len(line) and signs == line * m  # the length first: m may be huge


def _has_odd_spelling(data: Array) -> bool:
    """Two blanks in a row, a sign that is not an exponent's, or an exponent without digits."""
    is_blank = data <= SPACE
    is_letter = (data == ord("e")) | (data == ord("E"))
    is_sign = (data == ord("-")) | (data == ord("+"))
    ends_early = (is_blank | is_letter | is_sign)[:-1] & is_blank[1:]
    return bool(ends_early.any() or (is_sign[1:] & ~is_letter[:-1]).any())


def _has_signs_out_of_order(signs: Array) -> bool:
    """Without digits, a line may end in a point, an "e" and a minus, in that order."""
    this, following = signs[:-1], signs[1:]
    is_in_order = following == ord("\n")
    is_in_order |= (this == ord(".")) & (following == ord("e"))
    is_in_order |= (this == ord("e")) & (following == ord("-"))
    return bool(((this > SPACE) & ~is_in_order).any())


def read_metis(text: bytes) -> Listing:
    """Line i describes node i: any size and weights, then each neighbour with any weight."""
    text, comments = blank_comments(text, b"%")
    (n, m, code, ncon), values, counts = _numbers(text, METIS_HEADER, "'nodes edges [fmt [ncon]]'")
    has_sizes, has_node_weights, has_edge_weights = (digit == "1" for digit in code.zfill(3))
    per_node = 1 if has_sizes else 0
    if has_node_weights:
        per_node += int(ncon or 1)
    per_neighbour = 2 if has_edge_weights else 1
    total = int(n) * per_node + 2 * int(m) * per_neighbour
    if len(values) != total:
        raise FileError(f"its header claims {total:,} numbers, but {len(values):,} follow")
    short = (counts > 0) & ((counts < per_node) | ((counts - per_node) % per_neighbour != 0))
    refuse(short, range(len(counts)), "a weight is missing")

    # For each number: its line, its node, and its place after the node's own numbers.
    # An empty line is a node with no neighbours, but a comment is no node.
    lines = np.repeat(np.arange(len(counts)), counts)
    top = _first_line(text)
    nodes = lines - top - np.searchsorted([k for k in comments if k > top], lines)
    place = np.arange(total) - np.searchsorted(lines, lines) - per_node
    neighbours = np.flatnonzero((place >= 0) & (place % per_neighbour == 0))
    rows = np.column_stack(
        [nodes[neighbours], *(values[neighbours + k] for k in range(per_neighbour))]
    )
    ids, entries = _entries(int(n), rows, lines[neighbours])
    A = entries.tocsr()
    if A.nnz < len(neighbours) or A.diagonal().any() or (A != A.T).nnz:
        raise FileError("each edge must be listed once at each of its two ends, with one weight")
    about = "neighbours and weights" if has_edge_weights else "neighbours"
    if per_node:
        about += "; node weights are left out"
    return Listing(ids, entries, "matrix", about)


def read_dimacs(text: bytes) -> Listing:
    text = blank_comments(text, b"cn")[0]  # an "n" line describes a node
    text = _without_line_letters(text)
    header = rb"p[ \t]+(sp|max|edges?|col|clq|tw|ds)[ \t]+(\d+)[ \t]+(\d+)"
    (problem, n, m), values, counts = _numbers(text, header, "'p sp|edge|tw nodes edges'")
    has_arcs = problem in ("sp", "max")
    width = 3 if has_arcs or counts.max() == 3 else 2
    claimed = int(m)
    if not has_arcs and len(values) == 2 * width * claimed:  # some list both directions
        claimed *= 2
    ids, entries = _entries(int(n), *_rows(values, counts, width, claimed))
    about = f"p {problem}: from, to"
    if width == 3:
        about += ", weight"
    name = "length" if problem == "sp" else ""  # "sp" is for shortest paths
    return Listing(ids, entries, "arcs" if has_arcs else "edges", about, weight_name=name)


def _without_line_letters(text: bytes) -> bytes:
    """With a space for the "a" or "e" that begins a line and has a blank after it."""
    text = re.sub(rb"\n[ \t]+", b"\n", text)
    data = np.frombuffer(text, np.uint8).copy()
    before, letter, after = data[:-2], data[1:-1], data[2:]
    is_letter = (letter == ord("a")) | (letter == ord("e"))
    blank_follows = (after == SPACE) | (after == ord("\t"))
    np.putmask(letter, (before == ord("\n")) & is_letter & blank_follows, SPACE)
    return data.tobytes()


def _first_line(text: bytes) -> int:
    return text.count(b"\n", 0, len(text) - len(text.lstrip())) + 1


def _numbers(text: bytes, header: bytes, form: str) -> tuple[list[str], Array, Array]:
    """The header's parts, then every number after it, and how many of them each line has."""
    found = re.match(rb"\s*%b[ \t]*(?=\n|\Z)" % header, text)
    if not found:
        raise FileError(f"this line should give {form}", _first_line(text))
    body = text[found.end() :]
    values, counts = numbers_by_line(body)
    counts = np.pad(counts, (_first_line(text), 0))  # so that a line's number is its index
    finite = np.isfinite(values)
    if not finite.all():
        k = int(finite.argmin())
        word = word_at(body, k)
        raise FileError(f"{word!r} is not a finite number", int(np.sum(counts.cumsum() <= k)))
    return [part.decode() for part in found.groups(b"")], values, counts


def _rows(values: Array, counts: Array, width: int, claimed: int) -> tuple[Array, Array]:
    """The numbers in rows of this width, and the line of each row."""
    problem = f"by the header, the count of numbers on each line must be {width}"
    refuse((counts != 0) & (counts != width), range(len(counts)), problem)
    lines = np.flatnonzero(counts)
    if len(lines) != claimed:
        raise FileError(f"its header claims {claimed:,} entries, but {len(lines):,} follow")
    return values.reshape(-1, width), lines


def _entries(n: int, rows: Array, lines: Array) -> tuple[Array, sp.coo_array]:
    ids = numbered_ids(n, len(rows))
    ends = [rows[:, k].clip(1, n).astype(np.int32) for k in (0, 1)]
    wrong = (ends[0] != rows[:, 0]) | (ends[1] != rows[:, 1])
    refuse(wrong, lines, f"a node must be a whole number from 1 to {n}")
    weights = rows[:, 2] if rows.shape[1] == 3 else np.ones(len(rows))
    return ids, sp.coo_array((weights, (ends[0] - 1, ends[1] - 1)), (n, n))
