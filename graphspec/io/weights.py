"""What a file's weights mean: strengths or distances, with signs or without."""

import re

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .listing import Listing
from .source import FileError

MEANINGS = "strength", "distance"
_DISTANCE_WORDS = {
    *("distance", "distances", "dist", "length", "len", "cost", "dissimilarity", "resistance"),
    *("km", "kilometers", "kilometres", "meters", "metres", "miles", "traveltime"),
}
_INVERSE_WORDS = {"inverse", "inv", "reciprocal", "per", "weight", "similarity"}


def check_weights(listing: Listing, meaning: str | None, signed: bool) -> None:
    values = listing.entries.data
    leave_out = ""
    if listing.unweighted:
        leave_out = f". To leave the weights out, pass columns= (--columns {listing.unweighted})"
    if meaning is None and _names_distances(listing.weight_name) and (values != 1).any():
        raise FileError(
            f"the weights stand for {listing.weight_name!r}, but a weight is a strength, so the "
            "farthest nodes would be tied most closely. Say what they are with weights= "
            "(--weights): distance, to use their inverses, or strength, to use them as they are"
            + leave_out
        )
    if meaning is None and listing.unweighted and not listing.weight_name and _are_times(values):
        raise FileError(
            f"the weights, such as {values[0]:.0f}, look like times since 1970. To keep them, "
            f"pass weights= (--weights strength){leave_out}"
        )
    _refuse(listing, ~np.isfinite(values), "is not finite")
    if meaning == "distance":
        _refuse(listing, values < 0, "is negative, which no distance is")
        if listing.kind in ("arcs", "edges"):  # in a matrix, 0 means that there is no edge
            touching = (values == 0) & np.not_equal(*listing.entries.coords)
            _refuse(listing, touching, "has no inverse; merge the two nodes, or part them a little")
    elif not signed:
        advice = f"if the graph has signs, pass signed=True (--signed){leave_out}"
        _refuse(listing, values < 0, f"is negative; {advice}")


def inverted(distances: sp.csr_array) -> sp.csr_array:
    strengths = distances.copy()
    with np.errstate(over="ignore"):
        strengths.data = 1 / distances.data
    if np.isinf(strengths.data).any():
        raise FileError("a distance is too small for float64 to hold its inverse; scale them up")
    return strengths


def _names_distances(name: str) -> bool:
    numerator = name.partition("/")[0]  # what follows is its unit, or what it is divided by
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", numerator)}
    is_distance = bool(words & _DISTANCE_WORDS) or {"travel", "time"} <= words
    return is_distance and not words & _INVERSE_WORDS


def _are_times(values: Array) -> bool:
    """Whole seconds or milliseconds, all from about 1990 to 2040."""
    low, high = values.min(initial=np.inf), values.max(initial=0)
    is_in_range = any(6e8 * unit < low <= high < 2.2e9 * unit for unit in (1, 1000))
    return is_in_range and bool((values % 1 == 0).all())


def _refuse(listing: Listing, wrong: Array, problem: str) -> None:
    if not wrong.any():
        return
    k, ids, entries = wrong.argmax(), listing.ids, listing.entries
    edge = f"the edge from {ids[entries.row[k]]!r} to {ids[entries.col[k]]!r}"
    line = None if listing.lines is None else int(listing.lines[k])
    raise FileError(f"the weight {entries.data[k]:g} of {edge} {problem}", line)
