"""What all estimators share: scikit-learn's habits, without importing it, and judging epochs."""

from __future__ import annotations

import inspect
from typing import Any, Self

import numpy as np

from .._backend import Array
from ..nn.training import History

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
