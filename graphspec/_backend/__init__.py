"""Devices. Where the data lives picks the backend; there is no global switch."""

from typing import Any

import numpy as np

from .._errors import one_of
from .host import HOST
from .seam import PIECE, Array, Backend, Csr, Engine, Floats, Matrix, Step
from .threads import get_num_threads, set_num_threads

__all__ = [
    "HOST",
    "PIECE",
    "Array",
    "Backend",
    "Csr",
    "Engine",
    "Floats",
    "Matrix",
    "Step",
    "choose_backend",
    "get_num_threads",
    "namespace",
    "set_num_threads",
]


def namespace(array: Any) -> Any:
    return np


def choose_backend(device: str | None, data: Any) -> Backend:
    one_of("device", device, (None, "cpu"))
    return HOST
