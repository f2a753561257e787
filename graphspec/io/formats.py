"""The one step that decides what a graph file is."""

import io
import re
from itertools import islice
from typing import NamedTuple

from .matrices import is_square_table
from .numbered import METIS_HEADER, read_metis
from .source import FileError, as_utf8
from .table import TextTable

_HEAD_BYTES = 1_000_000  # room for a long preamble before a format's mark
_SAMPLE_LINES = 300
_PROBLEMS = "sp|max|min|asn|edges?|col|clq|tw|ds|cnf"  # that a DIMACS file may state


class Format(NamedTuple):
    name: str
    endings: tuple[str, ...] = ()  # of file names that announce it
    start: str | None = None  # a pattern for how its text begins


FORMATS = {
    "npz": Format("SciPy .npz", (".npz",), r"PK\x03\x04(?s:.*)format\.npy"),
    "mtx": Format("Matrix Market", (".mtx",), r"(?s:.{0,100})%MatrixMarket"),
    "graphml": Format("GraphML", (".graphml",), r"(?=<[?!g])(?s:.*)<graphml\b"),
    "gexf": Format("GEXF", (".gexf",), r"(?=<[?!g])(?s:.*)<gexf\b"),
    "gml": Format("GML", (".gml",), r"(\s*+(#|Creator|Version).*+)*+\s*(\w+\s+\S+\s+)?graph\s*\["),
    "pajek": Format("Pajek", (".paj",), r"(\s*+(%|\*network).*+)*+\s*\*vertices\s+\d"),
    "dimacs": Format("DIMACS", (".gr", ".dimacs"), rf"(\s*+c.*+)*+\s*p\s+({_PROBLEMS})\s+\d+\s+\d"),
    "konect": Format("KONECT", (), r"%[ \t]*(a?sym|bip)([ \t]+\w+)?[ \t]*\n"),
    "metis": Format("METIS", (".metis",)),
    "table": Format("a square table of weights"),
    "edgelist": Format("an edge list"),
}


def decide(
    ending: str, content: bytes, encoding: str, format: str | None, has_columns: bool
) -> tuple[str, TextTable | None]:
    """The format, and for delimited text the table, which knows its dialect."""
    head = content[:_HEAD_BYTES].decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    head = head.replace("\r\n", "\n").replace("\r", "\n")
    format = format or _announced(head, ending)
    if not format and _is_metis(head, ending, content, encoding):
        format = "metis"
    if format and format not in ("konect", "table", "edgelist"):
        return format, None
    text = as_utf8(content, encoding)
    if format == "konect":  # it mixes tabs and spaces
        text = text.replace(b"\t", b" ")
    table = TextTable(text)
    if not format:
        format = "table" if not has_columns and is_square_table(table) else "edgelist"
    return format, table


def _announced(head: str, ending: str) -> str | None:
    """The format that the text's start shows, or else the file's name."""
    for key, format in FORMATS.items():
        if format.start and re.match(format.start, head, re.IGNORECASE):
            return key
    for key, format in FORMATS.items():
        if ending in format.endings:
            return key
    return None


def _is_metis(head: str, ending: str, content: bytes, encoding: str) -> bool:
    """METIS has no mark of its own, but its first line counts what follows."""
    lines = (line.strip() for line in io.StringIO(head))
    rows = [*islice((line for line in lines if line and line[0] != "%"), _SAMPLE_LINES)]
    header = re.fullmatch(METIS_HEADER, rows[0].encode()) if rows else None
    if not header:
        return False
    n, m = int(header[1]), int(header[2])
    widths = {len(row.split()) for row in rows}
    fits_edge_list = len(widths) == 1
    if fits_edge_list and not _could_count(n, m, len(rows), content):
        return False
    if ending == ".graph":
        return True
    # Rows of three lengths or more are no edge list, so damaged METIS is reported as that.
    is_ragged = len(widths) > 2
    if 4 * m > len(content):  # each edge is listed twice, in two bytes at least
        return is_ragged
    try:
        read_metis(as_utf8(content, encoding, "replace"))
    except FileError:
        return is_ragged
    if fits_edge_list and m:
        raise FileError("it is valid METIS and a valid edge list; choose with format= (--format)")
    return m > 0


def _could_count(n: int, m: int, rows: int, content: bytes) -> bool:
    """Whether a METIS file of so many rows, or more, could have n nodes and m edges."""
    if rows > n + 1 or 2 * m > n * (n - 1):
        return False
    return content.count(b"\n") <= n + _SAMPLE_LINES + content.count(b"%")
