"""The public names, and why some are not timed."""

import re
from pathlib import Path

import graphspec as gs
from graphspec.cli.arguments import parser

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.rst"

NOT_TIMED = {
    "it only holds what another call gives": [
        "Plan",
        "Density",
        "Count",
        "Estimate",
        "graphs.Level",
        "nn.Report",
        "io.LabelledGraph",
        "io.Mesh",
        "io.Table",
        "datasets.Planetoid",
    ],
    "it is a constant, a setting, an error or an abstract base": [
        "io.MAX_NODES",
        "set_num_threads",
        "get_num_threads",
        "release_memory",
        "ConvergenceError",
        "nn.Layer",
    ],
    "it reads a few numbers for each epoch, and no graph": [
        "nn.no_progress",
        "nn.above_recent_mean",
    ],
    "its size is fixed": ["datasets.planetoid", "graphspec demo"],
    "it is a benchmark itself": ["graphspec bench"],
    "it needs MPI, and benchmarks.ranks times it": [
        "distributed.distribute",
        "distributed.laplacian_from_rows",
        "distributed.DistributedOperator",
    ],
    "it serves tests, and is slow in order to be independent": [
        "testing.check_identities",
        "testing.graphs",
        "testing.operators",
        "testing.responses",
        "testing.signals",
        "testing.reference",
        "testing.large_problem",
        "testing.LargeProblem",
    ],
}


def public_names():
    """Those of the reference and of the package itself, and the commands."""
    listed = re.findall(r"^   ([A-Za-z][\w.]*)$", REFERENCE.read_text("utf-8"), re.MULTILINE)
    modules = {name.partition(".")[0] for name in listed if "." in name}
    commands = re.search(r"\{(.*?)\}", parser().format_usage())[1].split(",")
    return {*listed, *gs.__all__, *(f"graphspec {command}" for command in commands)} - modules
