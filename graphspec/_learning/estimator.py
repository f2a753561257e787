"""scikit-learn's habits, without importing it."""

from __future__ import annotations

import inspect
from typing import Any, Self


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
        if unknown := params.keys() - (known := self.get_params()):
            raise ValueError(f"{min(unknown)!r} is not one of the parameters {', '.join(known)}")
        vars(self).update(params)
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
