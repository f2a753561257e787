"""Devices. Where the data lives picks the backend; there is no global switch."""

import sys
from typing import Any

import numpy as np

from .._errors import one_of
from .host import HOST
from .seam import (
    Array,
    Backend,
    Csr,
    Engine,
    Floats,
    Inverse,
    Matrix,
    Step,
    from_gpu,
    largest,
    on_gpu,
)
from .threads import get_num_threads, set_num_threads

__all__ = [
    "HOST",
    "Array",
    "Backend",
    "Csr",
    "Engine",
    "Floats",
    "Inverse",
    "Matrix",
    "Step",
    "choose_backend",
    "from_gpu",
    "get_num_threads",
    "largest",
    "namespace",
    "on_gpu",
    "set_num_threads",
]


def namespace(array: Any) -> Any:
    """CuPy for a CuPy array, and NumPy for anything else."""
    return sys.modules["cupy"] if on_gpu(array) else np


def choose_backend(device: str | None, data: Any = None) -> Backend:
    """The backend for a `device=` argument, or by default for where the data lives."""
    one_of("device", device, (None, "cpu", "cuda"))
    if device == "cpu" or (device is None and not on_gpu(data)):
        return HOST
    try:
        import cupy

        if cupy.cuda.runtime.getDeviceCount() == 0:  # the import succeeds with no driver
            raise RuntimeError("no GPU is visible")
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            "device='cuda' needs an NVIDIA GPU, its driver and CuPy. In the graphspec folder, run "
            'pip install ".[cuda13]" or ".[cuda12]", to match the CUDA version that nvidia-smi '
            f"shows; or use device='cpu'. ({' '.join(str(error).split())})"
        ) from None
    from .cuda.backend import CudaBackend

    return CudaBackend(data)
