"""Training one design on the labelled nodes of a graph."""

from typing import Any

import numpy as np

from .._backend import Array, Backend
from .labels import Split
from .layer import Layer
from .losses import Targets, softmax
from .models import Design, rates_and_decays
from .optimizers import Adam
from .training import History, above_recent_mean, badness, train

SHARPENING, WARM_UP_EPOCHS = 2.0, 100
HOPELESS = 0.1  # this far behind the best, a design gets less patience


class Trainer:
    """A network with its optimizer and its data."""

    def __init__(self, design: Design, net: Layer, x: Any, split: Split, backend: Backend) -> None:
        self.design, self._net, self._x, self._split = design, net, x, split
        rates, decays = rates_and_decays(design, net.params)
        self._optimizer = Adam(net.params, rates, weight_decay=decays)
        self._train = Targets(backend.xp, split.train_codes)
        self._val = Targets(backend.xp, split.val_codes)

    def run(self, rng: np.random.Generator, progress: bool, rival: float) -> History:
        """`rival` is the least badness that another design has reached."""
        spectral = self.design.is_spectral
        options = self._on_all_nodes(rival) if spectral else self._on_needed_rows()
        net = options.pop("net")
        return train(
            net, self._optimizer, epochs=self.design.epochs, rng=rng, progress=progress, **options
        )

    def _figures(self, logits: Array, penalty: float = 0.0) -> dict[str, float]:
        loss, accuracy = self._val.score(logits)
        return {"val_loss": loss + penalty, "val_accuracy": accuracy}

    def _on_needed_rows(self) -> dict[str, Any]:
        """Kipf and Welling's training. Rows that reach no labelled node are never computed."""
        nodes = self._x.shape[0]
        net, needed = self._net.restricted(self._split.train, nodes)
        batch = [(self._x[needed], self._train)]
        options = {"net": net, "batches": lambda: batch}
        if self._val.count:
            judge, needed = self._net.restricted(self._split.val, nodes)
            x = self._x[needed]
            options["validate"] = lambda: self._figures(judge(x), self._optimizer.penalty())
            # The penalty can outgrow the first gains, and would end a run that has not begun.
            rising = above_recent_mean(self.design.patience)
            options["stop"] = lambda h: rising(h) and min(h["val_loss"]) < 0.98 * h["val_loss"][0]
        return options

    def _on_all_nodes(self, rival: float) -> dict[str, Any]:
        """With a consistency term: under dropout, every node should predict what it did without,
        only more sharply (after Feng et al., 2020). Validation computes that target anyway."""
        design, split, xp = self.design, self._split, self._train.xp
        target, epochs = None, 0

        def loss(logits: Array) -> tuple[Array, Array]:
            value, on_labelled = self._train(logits[split.train])
            gradient = xp.zeros_like(logits)
            if target is not None:
                weight = design.consistency * min(1, epochs / WARM_UP_EPOCHS) / len(logits)
                p = softmax(logits)
                pull = (p - target) * p
                value += weight * ((p - target) ** 2).sum()
                gradient += 2 * weight * (pull - p * pull.sum(axis=1, keepdims=True))
            gradient[split.train] += on_labelled
            return value, gradient

        def validate() -> dict[str, float]:
            nonlocal target, epochs
            logits, epochs = self._net(self._x), epochs + 1
            target = softmax(SHARPENING * logits) if design.consistency else None
            return self._figures(logits[split.val]) if self._val.count else {}

        def stop(history: History) -> bool:
            scores = badness(history)
            hopeless = scores.min() > rival + HOPELESS
            return epochs - int(scores.argmin()) > design.patience // (3 if hopeless else 1)

        return {
            "net": self._net,
            "batches": lambda: [(self._x, loss)],
            "validate": validate,
            "stop": stop,
            "keep_best": lambda history: float(badness(history)[-1]),
        }
