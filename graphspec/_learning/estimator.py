"""What all estimators share: scikit-learn's habits, without importing it, and judging epochs."""

from __future__ import annotations

import inspect
from typing import Any, Self

import numpy as np

from .. import _stored
from .._backend import Array
from .._files import PathLike
from ..nn.training import History
from . import storage

LOSS_SHARE = 0.1  # in judging an epoch: the loss settles ties and near ties in accuracy


class Estimator:
    """A subclass's constructor only stores its arguments, under their own names."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. `sklearn.base.clone` makes an unfitted copy from these.

        Parameters
        ----------
        deep : bool
            Ignored, since no argument is an estimator.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.nn.NodeClassifier("gcn").get_params()["model"]
        'gcn'
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments, for the next `fit`.

        Parameters
        ----------
        **params
            New values by name.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.nn.NodeClassifier().set_params(model="gcn", epochs=50)
        NodeClassifier(model='gcn', epochs=50)
        """
        known = self.get_params()
        if unknown := params.keys() - known:
            raise ValueError(f"{min(unknown)!r} is not one of the parameters {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def save(self, path: PathLike) -> None:
        """:meta private:"""
        raise NotImplementedError

    def _contents(self) -> storage.Contents:
        raise NotImplementedError

    def _beside_the_file(self) -> dict[str, Any]:
        """What a pickle holds, and a model file does not."""
        return {}

    def _take_from_beside_the_file(self, tree: dict[str, Any]) -> None:
        pass

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By the stored form, unless it holds classes of the user's own, which have none."""
        if not type(self).__module__.startswith("graphspec."):
            return super().__reduce_ex__(protocol)
        try:
            contents = self._contents()._asdict()
        except NotFitted:
            contents = None
        except TypeError:
            return super().__reduce_ex__(protocol)
        tree: dict[str, Any] = {"class": f"nn.{type(self).__name__}", "settings": self.get_params()}
        tree |= {"file": contents, "beside": self._beside_the_file()}
        return _stored.unpickle, (_stored.VERSION, tree)

    @classmethod
    def _restored(cls, tree: dict[str, Any], device: Any) -> Self:
        if not tree["file"]:
            return cls(**tree["settings"])
        header, arrays = tree["file"]["header"], tree["file"]["arrays"]
        params = storage.part(arrays, "params")
        model: Self = cls._restore(header, arrays, params, tree["settings"]["device"])
        model._take_from_beside_the_file(tree["beside"])
        return model.set_params(**tree["settings"])

    @classmethod
    def _restore(
        cls, header: dict[str, Any], arrays: storage.Arrays, params: storage.Arrays, device: Any
    ) -> Self:
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = [
            f"{name}={value!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if repr(value := getattr(self, name)) != repr(parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class NotFitted(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` tells whether an estimator is fitted."""


def epoch_scores(history: History) -> Array:
    """Each epoch's validation error, or its training loss if there is none. Less is better."""
    if "val_loss" not in history:
        return np.array(history["loss"])
    return 1 - np.array(history["val_accuracy"]) + LOSS_SHARE * np.array(history["val_loss"])
