"""The one step that decides what a graph file is."""

import io
import re
from itertools import islice

from .matrices import is_square_table
from .numbered import METIS_HEADER, read_metis
from .source import FileError, as_utf8
from .table import TextTable

_PROBLEMS = "sp|max|min|asn|edges?|col|clq|tw|ds|cnf"
# Each format's name, the endings that announce it, and how its text begins.
FORMATS = {
    "npz": ("SciPy .npz", ".npz", r"PK\x03\x04(?s:.*)format\.npy"),
    "mtx": ("Matrix Market", ".mtx", r"(?s:.{0,100})%MatrixMarket"),
    "graphml": ("GraphML", ".graphml", r"(?=<[?!g])(?s:.*)<graphml\b"),
    "gexf": ("GEXF", ".gexf", r"(?=<[?!g])(?s:.*)<gexf\b"),
    "gml": ("GML", ".gml", r"(\s*+(#|Creator|Version).*+)*+\s*(\w+\s+\S+\s+)?graph\s*\["),
    "pajek": ("Pajek", ".paj", r"(\s*+(%|\*network).*+)*+\s*\*vertices\s+\d"),
    "dimacs": ("DIMACS", ".gr .dimacs", rf"(\s*+c.*+)*+\s*p\s+({_PROBLEMS})\s+\d+\s+\d"),
    "konect": ("KONECT", "", r"%[ \t]*(a?sym|bip)([ \t]+\w+)?[ \t]*\n"),
    "metis": ("METIS", ".metis", None),
    "table": ("a square table of weights", "", None),
    "edgelist": ("an edge list", "", None),
}


def decide(
    ending: str, content: bytes, encoding: str, format: str | None, has_columns: bool
) -> tuple[str, TextTable | None]:
    """The format, and for delimited text the table, which knows its dialect."""
    head = content[:1_000_000].decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    head = head.replace("\r\n", "\n").replace("\r", "\n")
    marked = (k for k, (*_, start) in FORMATS.items() if start and re.match(start, head, re.I))
    named = (k for k, (_, endings, _) in FORMATS.items() if ending in endings.split())
    format = format or next(marked, None) or next(named, None)
    if not format and _is_metis(head, ending, content, encoding):
        format = "metis"
    if format and format not in ("konect", "table", "edgelist"):
        return format, None
    text = as_utf8(content, encoding)
    table = TextTable(text.replace(b"\t", b" ") if format == "konect" else text)  # it mixes them
    return format or ("table" if not has_columns and is_square_table(table) else "edgelist"), table


def _is_metis(head: str, ending: str, content: bytes, encoding: str) -> bool:
    """METIS has no mark of its own, but its first line counts what follows."""
    lines = (line.strip() for line in io.StringIO(head))
    rows = [*islice((line for line in lines if line and line[0] != "%"), 300)]
    if not rows or not (header := re.fullmatch(METIS_HEADER, rows[0].encode())):
        return False
    n, m, widths = int(header[1]), int(header[2]), {len(row.split()) for row in rows}
    if len(widths) == 1:  # an edge list, unless its first line could be counting the rest
        possible = len(rows) <= n + 1 and 2 * m <= n * (n - 1)
        if not possible or content.count(b"\n") > n + 300 + content.count(b"%"):
            return False
    # Rows of three lengths or more are no edge list, so damaged METIS is reported as that.
    if ending == ".graph" or 4 * m > len(content):
        return ending == ".graph" or len(widths) > 2
    try:
        read_metis(as_utf8(content, encoding, "replace"))
    except FileError:
        return len(widths) > 2
    if len(widths) == 1 and m:
        raise FileError("it is valid METIS and a valid edge list; choose with format= (--format)")
    return m > 0
