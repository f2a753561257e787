"""Other libraries' graphs as adjacencies. Whoever made one has imported its library already."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp

_FILES = "graphspec.io.graph_files"


def as_adjacency(graph: Any) -> Any:
    """A sparse array for a graph or a tensor of another library; anything else unchanged."""
    if type(graph) in (np.ndarray, sp.csr_array):  # the usual ones need no look at other libraries
        return graph
    if _is(graph, "networkx", "Graph"):
        if len(graph) == 0:
            raise ValueError("the NetworkX graph has no nodes")
        return sys.modules["networkx"].to_scipy_sparse_array(graph, dtype=np.float64)
    if _is(graph, _FILES, "LabelledGraph"):
        return graph.adjacency
    if _is(graph, "pygsp.graphs", "Graph"):
        return graph.W
    if _is(graph, "torch_geometric.data", "Data"):
        return _from_geometric(graph)
    if _is(graph, "torch", "Tensor"):
        return _from_tensor(graph)
    if _is(graph, "xarray", "DataArray") and graph.ndim == 2:
        is_labelled = all(dim in graph.indexes for dim in graph.dims)
        return _from_frame(graph.to_pandas()) if is_labelled else graph.to_numpy()
    return _from_frame(graph) if _is(graph, "pandas", "DataFrame") else graph


def is_default(index: Any) -> bool:
    """Whether a pandas index only counts, and so names nothing."""
    return index.name is None and index.tolist() == [*range(len(index))]


def _from_frame(frame: Any) -> Any:
    """With its columns in the order of its rows, if they have the same names."""
    rows, columns = frame.index, frame.columns
    if rows.equals(columns) or {*rows} != {*columns} or not rows.is_unique:
        return frame
    if is_default(rows) or is_default(columns):
        raise ValueError(
            "one axis of the matrix A has the default index 0, 1, 2…, and the other has those "
            "numbers out of order. Pass A[A.index] if both number the nodes. If the rows and "
            "the columns are in one order, give both the same index, or pass A.to_numpy()"
        )
    return frame[rows]


def node_names(graph: Any) -> list[Any] | None:
    """The nodes in the adjacency's order, if the graph has names for them."""
    if _is(graph, _FILES, "LabelledGraph"):
        return list(graph.ids)
    return list(graph) if _is(graph, "networkx", "Graph") else None


def own_kind(graph: Any) -> str:
    """The Laplacian that goes with a graph."""
    return str(graph.lap_type) if _is(graph, "pygsp.graphs", "Graph") else "combinatorial"


def counts_rows(graph: Any) -> bool:
    """Whether its ids only number a file's rows, and so mean nothing in another file."""
    return _is(graph, _FILES, "NumberedGraph")


def describe(value: object) -> str:
    """The type of something that is no matrix, and where its graph is if it holds one."""
    name = type(value).__name__
    if hasattr(value, "obsp"):  # as AnnData and MuData do
        return f"{name}; pass its graph, which is usually .obsp['connectivities']"
    return name


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def learned_weights(graph: Any) -> Any:
    """The adjacency as a tensor, if its weights require a gradient."""
    if _is(graph, "torch_geometric.data", "Data") and graph.edge_index is not None:
        weights = _geometric_weights(graph)
        if weights is not None and weights.requires_grad:
            parts = graph.edge_index, weights.flatten(), (graph.num_nodes,) * 2
            return sys.modules["torch"].sparse_coo_tensor(*parts, check_invariants=True)
    return graph if _is(graph, "torch", "Tensor") and graph.requires_grad else None


def _geometric_weights(data: Any) -> Any:
    """Several attributes for each edge are features, and a whole number is a type."""
    attribute = data.edge_attr
    if data.edge_weight is not None or attribute is None:
        return data.edge_weight
    is_weight = attribute.is_floating_point() and attribute.numel() == data.edge_index.shape[1]
    return attribute if is_weight else None


def _from_geometric(data: Any) -> sp.coo_array:
    if data.edge_index is None:
        raise ValueError("the Data object has no edge_index")
    ends = data.edge_index.cpu().numpy()
    weights = _geometric_weights(data)
    weights = np.ones(ends.shape[1]) if weights is None else _from_tensor(weights).ravel()
    return sp.coo_array((weights, tuple(ends)), shape=(data.num_nodes, data.num_nodes))


def _from_tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise ValueError(
            "the edge weights require a gradient, which only gs.laplacian can give them. If they "
            "need not be learned, pass them with .detach()"
        )
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError("edge weights get no forward derivatives; use backward(), or .detach()")
    tensor = tensor.cpu()
    if tensor.dtype in (torch.float16, torch.bfloat16):  # SciPy has neither
        tensor = tensor.float()
    if tensor.layout == torch.strided:
        return tensor.resolve_conj().numpy()
    entries = tensor.to_sparse_coo().coalesce()
    if entries.ndim != 2:
        raise ValueError(f"a sparse tensor needs shape (nodes, nodes), not {tuple(tensor.shape)}")
    if entries.dense_dim():
        return entries.to_dense().numpy()
    return sp.coo_array(
        (entries.values().numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape)
    )
