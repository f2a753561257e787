"""Graphs, signals, features and labels from files, joined on node ids; and results to CSV."""

from . import listing
from .graph_files import LabelledGraph, read_graph
from .mesh_files import Mesh, read_mesh, write_mesh
from .node_files import Table, read_frame, read_labels, read_table
from .writing import write_table

MAX_NODES: int = listing.MAX_NODES
"""The most nodes that a file may claim, however many entries it has.

Examples
--------
>>> import graphspec as gs
>>> gs.io.MAX_NODES
100000000
"""

__all__ = [
    "MAX_NODES",
    "LabelledGraph",
    "Mesh",
    "Table",
    "read_frame",
    "read_graph",
    "read_labels",
    "read_mesh",
    "read_table",
    "write_mesh",
    "write_table",
]
