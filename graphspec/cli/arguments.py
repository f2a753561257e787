"""The commands and their options."""

import argparse
from typing import Any, NoReturn

from .. import __version__

RESPONSES = {
    "heat": "T",
    "tikhonov": "TAU",
    "wave": "T",
    "pagerank": "ALPHA",
    "power": "P[,SHIFT]",
    "lowpass": "CUTOFF[,WIDTH]",
    "highpass": "CUTOFF[,WIDTH]",
    "bandpass": "LOW,HIGH[,WIDTH]",
    "ideal_lowpass": "CUTOFF",
    "ideal_highpass": "CUTOFF",
    "ideal_bandpass": "LOW,HIGH",
    "meyer": "BANDS",
    "mexican_hat": "BANDS",
    "itersine": "BANDS",
    "half_cosine": "BANDS",
}
GRAPH_HELP = "a file in any format under --format, or a mesh: .obj, .off, .ply or .stl"
FORMATS = [
    "edgelist",
    "table",
    "mtx",
    "npz",
    "metis",
    "dimacs",
    "konect",
    "graphml",
    "gml",
    "gexf",
    "pajek",
]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"graphspec: {message}; see {self.prog} --help\n")


def _response(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.partition(":")
    name = name.lower().replace("-", "_")
    if name not in RESPONSES:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(RESPONSES)}")
    form = RESPONSES[name]
    try:
        values = [*map(int if form == "BANDS" else float, numbers.split(","))]
    except ValueError:
        values = []
    most = form.count(",") + 1
    least = most - form.count("[")
    if not least <= len(values) <= most:
        raise argparse.ArgumentTypeError(f"write {name}:{form}, not {text!r}")
    return name, values


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a whole number, 0 or more")
    return int(text)


def _column(text: str) -> str | int:
    return int(text) if text.strip().isdecimal() else text.strip()


def _columns(text: str) -> list[str | int]:
    return [*map(_column, text.split(","))]


def _add_file_options(command: argparse.ArgumentParser, has_tables: bool) -> None:
    add = command.add_argument_group("for files that leave something open").add_argument
    add("--format", choices=FORMATS, help="by default, the content and name decide")
    add(
        "--symmetrize",
        choices=["max", "mean", "sum"],
        help="how differing weights of one edge combine",
    )
    add(
        "--weights",
        choices=["strength", "distance"],
        help="what the weights mean; distances are inverted",
    )
    add(
        "--header", action=argparse.BooleanOptionalAction, help="whether the edge list has a header"
    )
    add(
        "--columns",
        type=_columns,
        metavar="FROM,TO[,WEIGHT]",
        help="header names, or numbers from 0",
    )
    add("--decimal", choices=[".", ","], metavar="SIGN", help="the decimal sign")
    add("--encoding", default="utf-8")
    if has_tables:
        add(
            "--id-column",
            type=_column,
            metavar="NAME",
            help="the tables' column of node ids: a header name, or a number from 0",
        )
        add("--drop-extra", action="store_true", help="leave out rows whose id is not in the graph")


def parser() -> argparse.ArgumentParser:
    top = _Parser("graphspec", description="Spectral filtering on graphs.")
    top.add_argument("--version", action="version", version=f"graphspec {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *shared: str) -> Any:
        """Add a command with the `shared` groups of options, and return its way to add more."""
        sub = commands.add_parser(name, help=summary, description=summary)
        add = sub.add_argument
        if "graph" in shared:
            add("graph", help=GRAPH_HELP)
        if "device" in shared:
            add("--device", choices=["cpu", "cuda"], default="cpu")
        if "graph" in shared or "file" in shared:
            _add_file_options(sub, has_tables="tables" in shared)
        if "laplacian" in shared:
            kinds = ["combinatorial", "normalized", "random_walk"]
            add(
                "--laplacian",
                choices=kinds,
                help="by default the first, or for a mesh the cotangent one",
            )
            add(
                "--weld",
                action=argparse.BooleanOptionalAction,
                help="whether a mesh's vertices that are in one place count as one",
            )
            add("--signed", action="store_true", help="allow negative weights")
        if "output" in shared:
            add(
                "-o",
                "--output",
                metavar="OUT",
                help="a CSV file, or a mesh for filtered positions; by default, standard output",
            )
            add("--coords", metavar="FILE", help="a table of 2 or 3 coordinates for --plot")
        add("--plot", metavar="FILE", help="save a picture, such as out.png")
        if "seed" in shared:
            add("--seed", type=seed, default=0)
        return add

    command("info", "describe a graph and its spectrum", "graph", "device", "laplacian")

    add = command(
        "filter", "filter signals on a graph", "graph", "device", "tables", "laplacian", "output"
    )
    add("signals", help="a table with the node id first, .npy, or a mesh for its positions")
    forms = ", ".join(f"{name}:{form}" for name, form in RESPONSES.items())
    add(
        "--response",
        type=_response,
        action="append",
        required=True,
        help=f"{forms}; repeat it for a bank. The response pagerank only smooths a signal: "
        "for PageRank's scores, use graphspec pagerank",
    )
    add("--tol", type=float, default=1e-6)
    add("--degree", type=int, help="a fixed degree, in place of --tol")
    add("--method", choices=["auto", "chebyshev", "rational", "exact"], default="auto")

    summary = "fill the gaps in a table of readings"
    add = command("interpolate", summary, "graph", "device", "tables", "laplacian", "output")
    add("readings", help="a table with the node id first, or .npy; cells and rows may be missing")
    add("--tau", type=float, help="smooth the readings too, the more the larger this is")
    add("--tol", type=float, default=1e-6)

    add = command(
        "eigs",
        "find eigenpairs, by default the lowest",
        "graph",
        "device",
        "tables",
        "laplacian",
        "output",
    )
    add("-k", type=int, required=True, help="how many")
    add("--which", choices=["lowest", "highest"], default="lowest")
    add("--near", type=float, metavar="VALUE", help="take the eigenvalues nearest to this")
    add("--whole", action="store_true", help="go on to the end of a repeated eigenvalue")

    add = command(
        "pagerank", "rank the nodes, following any directions", "graph", "tables", "output"
    )
    add("--damping", type=float, default=0.85, help="the chance of following an edge")
    add("--restart", metavar="FILE", help="a table of restart weights; each column is ranked")
    add(
        "--from",
        dest="start",
        metavar="ID",
        action="append",
        help="restart only at this node; repeat it for several",
    )
    add("--undirected", action="store_true", help="let the walker follow each edge both ways")
    add("--tol", type=float, default=1e-6)

    for name, what in ("classify", "label"), ("regress", "value"):
        summary = f"predict every node's {what} from a few"
        add = command(name, summary, "graph", "device", "tables", "output", "seed")
        add("--features", metavar="FILE", help="a table of numbers or categories, or .npy")
        add("--labels", metavar="FILE", help=f"a table of node ids and {what}s, or .npy")
        add(
            "--label-column",
            type=_columns,
            metavar="NAME[,NAME]",
            help=f"the {what}s' column in --labels, or else in --features; it is never a feature",
        )
        add("--model", choices=["spectral", "gcn"], help="the default is spectral")
        if name == "classify":
            add("--class-weight", choices=["balanced"], help="find more of the rare classes")
            add("--probabilities", action="store_true", help="add a column for every class")
        add("--save-model", metavar="FILE")
        add("--load-model", metavar="FILE", help="predict with a saved model, and do not train")
        add("--no-labels", action="store_true", help="tell a saved model that this graph has none")
        add("--time-limit", type=float, metavar="SECONDS", help="keep the best model found by then")

    add = command("bench", "time the main jobs on the CPU, and on a GPU if there is one", "file")
    add("graph", nargs="?", help=f"{GRAPH_HELP}; by default, a generated one")
    add("--nodes", type=int, default=100_000, help="of the generated graph")
    add("--all", action="store_true", help="time the other features too")
    add("--repeats", type=int, default=3)
    add("--json", metavar="FILE", help="also save the figures")

    command("demo", "denoise and classify on a generated graph", "seed")
    return top
