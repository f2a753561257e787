"""GraphML, GEXF, GML and Pajek, which NetworkX parses."""

import io
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._errors import optional_import
from .listing import Listing, numbered_ids
from .numbers import to_float
from .source import FileError, blaming


def read_attributed(format: str, content: bytes, columns: Any) -> Listing:
    nx = optional_import("networkx", "io")
    with blaming("it cannot be parsed"):
        graph = _parse(nx, format, content)
    names = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    ids = names if format == "gml" and len({*names}) == len(graph) else [*map(str, graph)]
    if not ids:
        raise FileError("it has no nodes")
    edges, defaults = [*graph.edges(data=True)], graph.graph.get("edge_default", {})
    keys = {key.lower(): key for *_, data in [*edges, (defaults,)] for key in data}
    wanted = ["weight", "value"] if columns is None else [str(c).lower() for c in columns[2:]]
    key = next((keys[name] for name in wanted if name in keys), None)
    if columns and wanted and not key:
        raise FileError(f"its edges have no attribute {columns[2]!r}, only {sorted(keys)}")
    weights = np.array([to_float(str(data.get(key, defaults.get(key, 1)))) for *_, data in edges])
    place = {node: k for k, node in enumerate(graph)}
    ends = np.array([[place[edge[k]] for edge in edges] for k in (0, 1)], np.int32)
    entries = sp.coo_array((weights, tuple(ends)), (len(ids), len(ids)))
    about = f"weight {key or 'none'}; the edges have the attributes {sorted(keys)}"
    arcs = graph.is_directed()
    return Listing(np.array(ids, object), entries, "arcs" if arcs else "edges", about, "0,1")


def _parse(nx: Any, format: str, content: bytes) -> Any:
    if format == "pajek":
        return _parse_pajek(nx, content.decode())
    if format == "gml":  # published files repeat edges without saying so
        text = re.sub(
            r"(?m)^[^#\n]*?\bgraph\s*\[", r"\g<0> multigraph 1 ", content.decode(), count=1
        )
        return nx.parse_gml(text, label=None)
    if len(re.findall(rb"<graph[\s>]", content)) > 1:  # NetworkX would read only the first
        raise FileError("it holds several graphs; save the one to read by itself")
    return getattr(nx, f"read_{format}")(io.BytesIO(content.lstrip()))


def _parse_pajek(nx: Any, text: str) -> Any:
    """NetworkX misreads all but one plain section of edges, so the sections become one."""
    pairs: list[tuple[str, str, str, float]] = []
    vertices, section, n = {}, "", 0
    for number, line in enumerate(text.split("\n"), 1):
        if not (words := line.split()) or line.lstrip()[0] == "%":
            continue
        if words[0][0] == "*":
            section, start = words[0].lower(), len(pairs)
            n = int(words[1]) if section == "*vertices" else n
        elif section == "*vertices":
            vertices[words[0]] = line.strip() if len(words) > 1 else ""
        elif section in ("*arcs", "*edges"):
            pairs.append((section, words[0], words[1], float([*words, "1"][2])))
        elif section in ("*arcslist", "*edgeslist"):
            pairs += [(section[:-4], words[0], other, 1.0) for other in words[1:]]
        elif section == "*matrix" and len(words) == n:
            row = str((len(pairs) - start) // n + 1)
            pairs += [("*arcs", row, str(k), float(w)) for k, w in enumerate(words, 1)]
        else:
            raise FileError(f"this line does not belong under {section or 'no heading'}", number)
    if section == "*matrix" and len(pairs) - start != n * n:
        raise FileError(f"its matrix must have {n} rows")
    kind = "*edges" if all(pair[0] == "*edges" for pair in pairs) else "*arcs"
    pairs += [(k, b, a, w) for k, a, b, w in pairs if k != kind and a != b]
    ids = numbered_ids(n, len(pairs))
    if {*vertices, *(end for pair in pairs for end in pair[1:3])} - {*ids}:
        raise FileError(f"a node must be a whole number from 1 to {n}")
    nodes = [vertices.get(k) or f"{k} {k}" for k in ids]
    edges = [f"{a} {b} {w}" for _, a, b, w in pairs if w]
    if len(graph := nx.parse_pajek([f"*vertices {n}", *nodes, kind, *edges])) < n:
        raise FileError("two nodes have the same label; give each its own")
    return graph
