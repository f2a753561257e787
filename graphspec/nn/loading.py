"""Opening a saved model of either kind."""

from typing import Any

from .._backend import choose_backend
from .._files import PathLike
from . import storage
from .node_classifier import NodeClassifier
from .signal_classifier import SignalClassifier

_CLASSES: dict[str, Any] = {"NodeClassifier": NodeClassifier, "SignalClassifier": SignalClassifier}


def load(path: PathLike, *, device: str | None = None) -> Any:
    """A classifier that was written by its `save`. The file holds no pickle, and runs no code.

    Parameters
    ----------
    path : path
    device : {"cpu", "cuda"}, optional
        Where it predicts, whichever device trained it. The default is where its input lives.
    """
    choose_backend(device)
    return storage.read(
        path, lambda header, *parts: _CLASSES[header["class"]]._restore(header, *parts, device)
    )
