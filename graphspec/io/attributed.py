"""GraphML, GEXF, GML and Pajek, which NetworkX parses."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._errors import optional_import
from .listing import Listing, numbered_ids
from .numbers import to_float
from .source import FileError, blaming

# A string or a comment, which is left alone; or the two parts of a number such as 1e-05.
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
    ids = _node_ids(graph, format)
    edges = [*graph.edges(data=True)]
    defaults = graph.graph.get("edge_default", {})
    attributes = {key.lower(): key for *_, data in edges for key in data}
    attributes |= {key.lower(): key for key in defaults}
    key = _weight_attribute(attributes, columns)
    weights = np.array([to_float(str(data.get(key, defaults.get(key, 1)))) for *_, data in edges])
    entries = sp.coo_array((weights, _numbered_ends(graph, edges)), (len(ids), len(ids)))
    weight = repr(key) if key else "none"
    about = f"weight {weight}; the edges have the attributes {sorted(attributes)}"
    kind: Any = "arcs" if graph.is_directed() else "edges"
    return Listing(np.array(ids, object), entries, kind, about, "0,1", key or "")


def _node_ids(graph: Any, format: str) -> list[str]:
    """GML's ids are only numbers, so its labels serve if each node has its own."""
    if len(graph) == 0:
        raise FileError("it has no nodes")
    labels = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if format == "gml" and len({*labels}) == len(graph):
        return labels
    return [*map(str, graph)]


def _weight_attribute(attributes: dict[str, str], columns: Any) -> str | None:
    """Its name as the file spells it. `attributes` has those spellings by their lower case."""
    if columns is None:
        return attributes.get("weight") or attributes.get("value")
    if len(columns) == 2:
        return None
    key = attributes.get(str(columns[2]).lower())
    if not key:
        raise FileError(f"its edges have no attribute {columns[2]!r}, only {sorted(attributes)}")
    return key


def _numbered_ends(graph: Any, edges: list[Any]) -> tuple[Any, Any]:
    place = {node: k for k, node in enumerate(graph)}
    sources = np.array([place[edge[0]] for edge in edges], np.int32)
    targets = np.array([place[edge[1]] for edge in edges], np.int32)
    return sources, targets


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


# The source's number, the target's, and the weight. A record for each would be slow to make.
_Link = tuple[str, str, float]


class _Network(NamedTuple):
    """What a Pajek file lists."""

    n: int
    vertices: dict[str, str]  # the line of each vertex that has one, by its number
    links: list[_Link]  # in the file's order
    directed: list[bool]  # for each link, whether it is an arc


def _read_pajek(nx: Any, text: str, columns: Any) -> Listing:
    """NetworkX misreads all but one plain section of edges, so it gets only the vertices."""
    n, vertices, links, directed = _pajek_network(text)
    has_arcs = any(directed)
    if has_arcs:  # then an edge is an arc each way
        edges = (link for link, is_arc in zip(links, directed) if not is_arc)
        links = links + [(b, a, weight) for a, b, weight in edges if a != b]
    place = {number: k for k, number in enumerate(numbered_ids(n, len(links)))}
    mentioned = {*vertices, *(end for link in links for end in link[:2])}
    if mentioned - place.keys():
        raise FileError(f"a node must be a whole number from 1 to {n}")

    labels = dict(zip(vertices, nx.parse_pajek([f"*vertices {len(vertices)}", *vertices.values()])))
    ids = [labels.get(number, number) for number in place]
    if len(labels) < len(vertices) or len({*ids}) < n:
        raise FileError("two nodes have the same label; give each its own")

    triples = [(place[a], place[b], weight) for a, b, weight in links if weight]
    sources, targets, weights = np.array(triples).reshape(-1, 3).T
    about = "from, to, weight"
    if columns is not None and len(columns) == 2:
        weights = np.ones_like(weights)
        about = "from, to"
    entries = sp.coo_array((weights, (sources.astype(np.int32), targets.astype(np.int32))), (n, n))
    return Listing(np.array(ids, object), entries, "arcs" if has_arcs else "edges", about, "0,1")


def _pajek_network(text: str) -> _Network:
    # A project file goes on with partitions and vectors, each under its own *Vertices.
    text = re.sub(r"(?ims)^\*(partition|vector|cluster).*?(?=^\*network|\Z)", "", text)
    n = first_mode = 0  # a two-mode network counts the vertices of its first kind too
    vertices = {}
    links: list[_Link] = []
    directed: list[bool] = []
    section = ""
    section_start = 0  # the number of links above it
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split()
        if not words or words[0][0] == "%":
            continue
        if words[0][0] == "*":
            _require_whole_matrix(section, len(links) - section_start, n, first_mode)
            section = words[0].lower()
            section_start = len(links)
            if section == "*vertices":
                if n:
                    raise FileError(_SEVERAL, number)
                n = int(words[1])
                first_mode = int(words[2]) if words[2:] and words[2].isdecimal() else 0
        elif section == "*vertices":
            vertices[words[0]] = line.strip() if len(words) > 1 else f"{words[0]} {words[0]}"
        else:
            found = _pajek_links(section, words, n, first_mode, len(links) - section_start)
            if found is None:
                raise FileError(
                    f"this line does not belong under {section or 'no heading'}", number
                )
            links += found
            are_arcs = section.startswith("*arcs") or (section == "*matrix" and not first_mode)
            directed += [are_arcs] * len(found)
    _require_whole_matrix(section, len(links) - section_start, n, first_mode)
    return _Network(n, vertices, links, directed)


def _require_whole_matrix(section: str, entries: int, n: int, first_mode: int) -> None:
    rows = first_mode or n
    if section == "*matrix" and entries != rows * (n - first_mode):
        raise FileError(f"its matrix must have {rows} rows")


def _pajek_links(
    section: str, words: list[str], n: int, first_mode: int, earlier: int
) -> list[_Link] | None:
    """The links on a line, after `earlier` others in its section. None if it does not fit there."""
    if section in ("*arcs", "*edges"):
        is_bare = len(words) == 2 or words[2] in ("c", "l", "p", "w")  # how it is drawn
        return [(words[0], words[1], 1.0 if is_bare else float(words[2]))]
    if section in ("*arcslist", "*edgeslist"):
        return [(words[0], other, 1.0) for other in words[1:]]
    if section == "*matrix" and len(words) == n - first_mode:
        row = str(earlier // len(words) + 1)
        return [(row, str(k), float(weight)) for k, weight in enumerate(words, first_mode + 1)]
    return None
