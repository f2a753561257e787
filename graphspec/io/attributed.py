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

_GML_NUMBER = re.compile(r'"[^"]*"|#.*|(\s[-+]?\d+)([eE][-+]?\d+)')
_SEVERAL = "it holds several graphs; save the one to read by itself"


def read_attributed(format: str, content: bytes, columns: Any) -> Listing:
    if columns is not None and len(columns) not in (2, 3):
        raise FileError(f"columns must be the two ends and any weight, not {list(columns)}")
    nx = optional_import("networkx", "io")
    with blaming("it cannot be parsed"):
        if format == "pajek":
            return _read_pajek(nx, content.decode(), columns)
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
    about = f"weight {repr(key) if key else 'none'}; the edges have the attributes {sorted(keys)}"
    arcs = graph.is_directed()
    return Listing(np.array(ids, object), entries, "arcs" if arcs else "edges", about, "0,1")


def _parse(nx: Any, format: str, content: bytes) -> Any:
    if format == "gml":
        # NetworkX takes 1e-05 for 1, and refuses repeated edges that are not announced.
        text = _GML_NUMBER.sub(lambda m: f"{m[1]}.0{m[2]}" if m[1] else m[0], content.decode())
        text = re.sub(r"(?m)^[^#\n]*?\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
        return nx.parse_gml(text, label=None)
    tags = re.findall(rb"(?s)<!--.*?(?:-->|\Z)|<(graph|edge)[\s>]", content)
    if tags.count(b"graph") > 1:  # NetworkX would read only the first
        raise FileError(_SEVERAL)
    # NetworkX knows only some spellings of GEXF's namespace.
    content = re.sub(rb'(?<=xmlns="http://)(www\.)?gexf[^"]*', b"www.gexf.net/1.2draft", content)
    graph = getattr(nx, f"read_{format}")(io.BytesIO(content.lstrip()))
    if graph.number_of_edges() < tags.count(b"edge"):  # NetworkX kept only the last
        raise FileError("two edges have the same id; give each its own")
    return graph


def _read_pajek(nx: Any, text: str, columns: Any) -> Listing:
    """NetworkX misreads all but one plain section of edges, so it gets only the vertices."""
    pairs: list[tuple[str, str, str, float]] = []
    vertices, section, n = {}, "", 0
    # A project file goes on with partitions and vectors, each under its own *Vertices.
    text = re.sub(r"(?ims)^\*(partition|vector|cluster).*?(?=^\*network|\Z)", "", text)
    for number, line in enumerate(text.split("\n"), 1):
        if not (words := line.split()) or line.lstrip()[0] == "%":
            continue
        if words[0][0] == "*":
            section, start = words[0].lower(), len(pairs)
            if section == "*vertices" and n:
                raise FileError(_SEVERAL, number)
            n = int(words[1]) if section == "*vertices" else n
        elif section == "*vertices":
            vertices[words[0]] = line.strip() if len(words) > 1 else f"{words[0]} {words[0]}"
        elif section in ("*arcs", "*edges"):
            bare = len(words) == 2 or words[2] in ("c", "l", "p", "w")  # how it is drawn
            pairs.append((section, words[0], words[1], 1.0 if bare else float(words[2])))
        elif section in ("*arcslist", "*edgeslist"):
            pairs += [(section[:-4], words[0], other, 1.0) for other in words[1:]]
        elif section == "*matrix" and len(words) == n:
            row = str((len(pairs) - start) // n + 1)
            pairs += [("*arcs", row, str(k), float(w)) for k, w in enumerate(words, 1)]
        else:
            raise FileError(f"this line does not belong under {section or 'no heading'}", number)
    if section == "*matrix" and len(pairs) - start != n * n:
        raise FileError(f"its matrix must have {n} rows")
    arcs = any(pair[0] == "*arcs" for pair in pairs)
    pairs += [(kind, b, a, w) for kind, a, b, w in pairs if arcs and kind == "*edges" and a != b]
    place = {name: k for k, name in enumerate(numbered_ids(n, len(pairs)))}
    if {*vertices, *(end for pair in pairs for end in pair[1:3])} - place.keys():
        raise FileError(f"a node must be a whole number from 1 to {n}")
    labels = dict(zip(vertices, nx.parse_pajek([f"*vertices {len(vertices)}", *vertices.values()])))
    ids = [labels.get(name, name) for name in place]
    if len(labels) < len(vertices) or len({*ids}) < n:
        raise FileError("two nodes have the same label; give each its own")
    edges = np.array([(place[a], place[b], w) for _, a, b, w in pairs if w]).reshape(-1, 3).T
    weighed = columns is None or len(columns) == 3
    weights = edges[2] if weighed else np.ones_like(edges[2])
    entries = sp.coo_array((weights, tuple(edges[:2].astype(np.int32))), (n, n))
    about = "from, to" + ", weight" * weighed
    return Listing(np.array(ids, object), entries, "arcs" if arcs else "edges", about, "0,1")
