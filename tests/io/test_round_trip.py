"""A random graph, written in every format and dialect, reads back the same."""

import bz2
import gzip
import lzma
from functools import partial
from io import BytesIO
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal


def saved(save, *arguments, **options):
    save(stream := BytesIO(), *arguments, **options)
    return stream.getvalue()


def listed(W, directed):
    """Each edge as its ends, from 1, and its weight."""
    ends = np.argwhere(W if directed else np.triu(W)).tolist()
    return [(i + 1, j + 1, W[i, j].item()) for i, j in ends]


def numbers(W, first=1):
    return [str(k + first) for k in range(len(W))]


def names(W):
    return [f"Zoé {k:02}" for k in range(len(W))]


def delimited(frame, separator, decimal, **options):
    return frame.to_csv(sep=separator, decimal=decimal, lineterminator="\n", **options)


def edge_list(W, directed, separator, decimal, header, naming):
    ids, loops = naming(W), [(k + 1, k + 1, 0.0) for k in range(len(W))]
    rows = [(ids[i - 1], ids[j - 1], w) for i, j, w in listed(W, directed) + loops]
    frame = pd.DataFrame(rows, columns=["Source", "target", "WEIGHT"])
    frame = frame.iloc[:, ::-1] if header else frame
    return "# roads\n" + delimited(frame, separator, decimal, header=header, index=False), ids


def table(W, directed, separator, decimal, above, beside, naming, corner=None):
    ids = naming(W) if above or beside else numbers(W)
    frame = pd.DataFrame(W, ids, ids)
    frame = frame.iloc[:, ::-1] if above and beside else frame
    return delimited(frame, separator, decimal, header=above, index=beside, index_label=corner), ids


def matrix_market(W, directed, layout):
    symmetry = "general" if directed else "symmetric"
    return saved(scipy.io.mmwrite, layout(W), precision=17, symmetry=symmetry), numbers(W)


def npz(W, directed, layout):
    return saved(sp.save_npz, sp.coo_array(W).asformat(layout)), numbers(W, 0)


def metis(W, directed, code, lead):
    lines = [f"% a mesh\n{len(W)} {len(listed(W, False))} {code}"]
    for row in W.tolist():
        pairs = [f"{k} {w}" for k, w in enumerate(row, 1) if w]
        lines += [" ".join(["7"] * lead + pairs), "% between nodes"]
    return "\n".join(lines), numbers(W)


def dimacs(W, directed):
    problem, letter = ("max", "a") if directed else ("edge", "e")
    lines = [f"{letter} {i} {j} {w}\n" for i, j, w in listed(W, directed)]
    return f"c roads\nc\np {problem} {len(W)} {len(lines)}\n" + "".join(lines), numbers(W)


def konect(W, directed, time):
    lines = [f"{i}\t{j} {w} {time}\n" for i, j, w in listed(W, directed)]
    head = f"% {'asym' if directed else 'sym'} posweighted\n% {len(lines)} {len(W)} {len(W)}\n"
    return head + "".join(lines), numbers(W)


def networkx(W, directed, format):
    graph = nx.from_numpy_array(W, create_using=nx.DiGraph if directed else nx.Graph)
    graph, stream = nx.relabel_nodes(graph, dict(enumerate(names(W)))), BytesIO()
    getattr(nx, f"write_{format}")(graph, stream)
    return stream.getvalue(), names(W)


DIALECTS = [*product(",;\t| ", "."), *product(";\t ", ",")]
BOTH = True, False
WRITERS = [
    *(("edgelist", edge_list, (*d, h, n)) for d, h, n in product(DIALECTS, BOTH, [numbers, names])),
    *(
        ("table", table, (*dialect, *margins))
        for dialect, *margins in product(DIALECTS, BOTH, BOTH, [partial(numbers, first=0), names])
    ),
    *(("table", table, (",", ".", True, True, names, corner)) for corner in ("region", False)),
    *(("mtx", matrix_market, (layout,)) for layout in (sp.coo_array, np.array)),
    *(("npz", npz, (layout,)) for layout in ("csr", "csc", "coo", "dia", "bsr")),
    *(("metis", metis, form) for form in [("1", 0), ("011", 1), ("11 3", 3), ("111 2", 3)]),
    ("dimacs", dimacs, ()),
    *(("konect", konect, (time,)) for time in ("", 1500000000)),
    *((format, networkx, (format,)) for format in ("graphml", "gml", "gexf", "pajek")),
]
PACKERS = [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)]


@pytest.mark.parametrize("directed", BOTH)
@pytest.mark.parametrize("format", dict.fromkeys(format for format, *_ in WRITERS))
def test_round_trip(read, format, directed):
    rng, directed = np.random.default_rng(directed), directed and format != "metis"
    writers = [writer for name, *writer in WRITERS if name == format]
    for write, dialect in writers * max(1, 12 // len(writers)):
        n = rng.integers(4, 14)
        W = 10 ** rng.uniform(-6, 6, (n, n)) * (rng.random((n, n)) < 0.4)
        W[0, 1], W[2], W[:, 2] = 0.5, 0, 0  # one edge at least, and one isolated node
        W = W - np.diag(W.diagonal()) if directed else np.triu(W, 1) + np.triu(W, 1).T
        content, ids = write(W, directed, *dialect)
        if isinstance(content, str):
            content = rng.choice(["", "\ufeff"]) + content.replace("\n", rng.choice(["\n", "\r\n"]))
            content = content.encode()
        ending, pack = PACKERS[rng.integers(4)]
        for named in None, format:
            A, found = read(pack(content), f"graph.txt{ending}", format=named, directed=directed)
            assert found.tolist() == ids, content
            assert_array_equal(A.toarray(), W, err_msg=repr(content))
