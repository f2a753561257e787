"""Devices. Where the data lives picks the backend; there is no global switch."""

from typing import Any

from .._errors import one_of
from . import tall, threads
from .arrays import Array, Csr, Floats, as_scipy, from_gpu, namespace, on_gpu
from .communicator import ALONE, Communicator
from .engine import Engine, Step, WrappedEngine, block_for
from .host import HOST
from .pool import release_memory
from .seam import Backend, Matrix, largest_magnitude, require_memory, terms_in_a_row
from .threads import get_num_threads, set_num_threads

__all__ = [
    "ALONE", "HOST", "Array", "Backend", "Communicator", "Csr", "Engine", "Floats", "Matrix",
    "Step", "WrappedEngine", "as_scipy", "block_for", "choose_backend", "from_gpu",
    "get_num_threads", "largest_magnitude", "namespace", "network_for", "on_gpu", "release_memory",
    "require_memory", "set_num_threads", "tall", "terms_in_a_row", "threads",
]  # fmt: skip


def network_for(array: Array) -> Any:
    """The kernels of `network.py` for the device that holds the array."""
    if not on_gpu(array):
        return HOST.network
    from .cuda import network

    return network


def choose_backend(device: str | Backend | None, data: Any = None) -> Backend:
    """The backend for a `device=` argument, or by default for where the data lives."""
    if isinstance(device, Backend):  # one with a policy of its own
        return device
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

    return CudaBackend(None, data)
