"""Training one design on the labelled nodes of a graph."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, from_gpu
from .._operators import Operator
from ..nn.losses import Labels, Targets, logits_of, predictions, softmax
from ..nn.optimizers import Adam
from ..nn.training import History, above_recent_mean, train
from . import models

SHARPENING = 2.0  # multiplies the logits in the consistency term's target
WARM_UP_EPOCHS = 30  # that term grows for so long, since a new network's guesses are noise
TEACHER_WEIGHT = 2.0  # of the teacher's term at first, against the labels' loss
TEACHER_EPOCHS = 30  # it fades over so many
LOGIT_SCALES = 0.7, 1.0, 1.4, 2.0, 2.8  # inverse temperatures, about √2 apart
# With so many columns, and so many entries in an average row, features can stand in for each other.
REDUNDANT_COLUMNS, REDUNDANT_ENTRIES = 32, 10
HOPELESS = 1.05  # times the best loss so far: a design this far behind gets less patience
LEAST_PROGRESS = 1.002  # a loss that falls by a smaller factor has stalled
UNDER_WAY = 0.98  # times the first validation loss: below it, training has begun to work
REFRESH_EPOCHS = 4  # the consistency target costs a forward pass, and changes slowly


class Problem(NamedTuple):
    """What every model of one fit shares."""

    graph: Operator
    X: Any  # the scaled features, on the host
    x: Any  # the same, on the graph's device
    has_features: bool  # if not, X is the identity
    options: dict[str, Any]
    rng: np.random.Generator
    progress: bool
    deadline: float = math.inf  # by `time.monotonic`

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    @property
    def is_redundant(self) -> bool:
        """Whether a node can lose features to dropout, as a text can and a short table cannot."""
        n, columns = self.X.shape
        many = columns >= REDUNDANT_COLUMNS and self.X.size >= REDUNDANT_ENTRIES * n
        return many or not self.has_features


class Trainer:
    """A network with its optimizer and its data."""

    def __init__(self, design: models.Design, problem: Problem, outputs: int) -> None:
        graph = problem.graph
        self._x = problem.x
        self._rng = problem.rng
        self._problem = problem
        self._xp = graph.backend.xp
        self.design = design.adapted(graph.shape[0], problem.is_redundant, problem.options)
        features = self._x.shape[1]
        self._net = models.build(self.design, graph, features, outputs, self._rng, training=True)
        rates, decays = models.rates_and_decays(self.design, self._net.params)
        self._optimizer = Adam(self._net.params, rates, weight_decay=decays)
        self._epoch = 0
        self._sharpened: Array = None  # the consistency term's target
        self.history: History = {}
        self.chosen_epoch = 0  # counted from 1

    @property
    def params(self) -> dict[str, Array]:
        return {name: from_gpu(value) for name, value in self._net.params.items()}

    @property
    def val_loss(self) -> float:
        return min(self.history["val_loss"])

    def logits(self) -> Array:
        return from_gpu(self._net(self._x)).astype(np.float64)

    def follow_the_paper(self, labels: Labels, val: Labels) -> None:
        """Kipf and Welling's training. Rows that reach no labelled node are never computed."""
        nodes = self._x.shape[0]
        options: dict[str, Any] = {}
        net, needed = self._net.restricted(labels.nodes, nodes)
        batch = [(self._x[needed], Targets(self._xp, labels))]
        if len(val):
            val_net, needed = self._net.restricted(val.nodes, nodes)
            x, targets = self._x[needed], Targets(self._xp, val)
            is_rising = above_recent_mean(self.design.patience)

            def validate() -> dict[str, float]:
                figures = targets.figures(val_net(x))
                figures["val_loss"] += self._optimizer.penalty()
                return figures

            def stop(history: History) -> bool:
                # The penalty can outgrow the first gains, and would end a run that has not begun.
                losses = history["val_loss"]
                return is_rising(history) and min(losses) < UNDER_WAY * losses[0]

            options = {"validate": validate, "stop": stop}
        self.history = self._train(net, lambda: batch, self.design.epochs, **options)
        self.chosen_epoch = len(self.history["loss"])

    def race(self, labels: Labels, val: Labels, teacher: Array, rival: float) -> None:
        """Keep the epoch of least validation loss. `rival` is the least of any other model."""
        targets = Targets(self._xp, val)
        usual = self._xp.asarray(logits_of(labels.task, labels.usual), np.float32)

        def validate() -> dict[str, float]:
            # The blend will set the temperature, so mere overconfidence is no fault.
            logits = self._evaluate(labels)[val.nodes]
            losses = [float(targets(usual + t * (logits - usual))[0]) for t in LOGIT_SCALES]
            return targets.figures(logits) | {"val_loss": min(losses)}

        def stop(history: History) -> bool:
            losses = np.array(history["val_loss"])
            patience = self.design.patience
            if losses.min() > HOPELESS * rival:
                patience //= 3
            if len(losses) <= patience:
                return False
            return bool(losses[:-patience].min() < LEAST_PROGRESS * losses.min())

        batch = [(self._x, self._loss(labels, teacher))]
        self.history = self._train(
            self._net,
            lambda: batch,
            self.design.epochs,
            validate=validate,
            stop=stop,
            keep_best=lambda history: history["val_loss"][-1],
        )
        self.chosen_epoch = 1 + int(np.argmin(self.history["val_loss"]))

    def settle(self, labels: Labels, teacher: Array, epochs: int) -> None:
        """Train with no validation, while the learning rate falls to nothing."""
        epochs = min(epochs, self.design.epochs)
        batch = [(self._x, self._loss(labels, teacher))]
        steps = iter(range(1, epochs + 1))

        def between_epochs() -> dict[str, float]:
            step = next(steps)
            self._optimizer.scale = math.cos(math.pi / 2 * step / epochs)
            if step % REFRESH_EPOCHS == 1:
                self._evaluate(labels)
            return {}

        history = self._train(self._net, lambda: batch, epochs, validate=between_epochs)
        if not self.history:  # after a race, its history is the one to show
            self.history = history
            self.chosen_epoch = len(history["loss"])

    def _train(
        self, net: Any, batches: Any, epochs: int, stop: Any = None, **options: Any
    ) -> History:
        def is_over(history: History) -> bool:
            return self._problem.is_late or bool(stop and stop(history))

        options |= {"epochs": epochs, "rng": self._rng, "progress": self._problem.progress}
        return train(net, self._optimizer, batches, stop=is_over, **options)

    def _evaluate(self, labels: Labels) -> Array:
        """The logits without dropout, which also give the consistency term its target."""
        logits = self._net(self._x)
        if self.design.consistency and labels.task == "classes":
            self._sharpened = softmax(SHARPENING * logits)
        return logits

    def _loss(self, labels: Labels, teacher: Array) -> Any:
        """The labels' loss. Its gradient also has that of two means over every node's prediction p:

        - the loss of p against a teacher's prediction, which fades;
        - the consistency ‖p − q‖², which grows. q is the network's own prediction without dropout,
          made sharper (Feng et al., 2020).
        """
        xp, targets = self._xp, Targets(self._xp, labels)
        if teacher is not None:
            teacher = xp.asarray(teacher, np.float32)

        def loss(logits: Array) -> tuple[Array, Array]:
            self._epoch += 1
            value, on_labelled = targets(logits[labels.nodes])
            gradient = xp.zeros_like(logits)
            p = predictions(labels.task, logits)
            if teacher is not None:
                # A few labels alone cannot keep the consistency term from merging the classes.
                lasting = min(1, labels.values.shape[1] / len(labels))
                weight = TEACHER_WEIGHT * max(lasting, 1 - self._epoch / TEACHER_EPOCHS)
                gradient += weight / len(logits) * (p - teacher)
            if self._sharpened is not None:
                weight = self.design.consistency * min(1, self._epoch / WARM_UP_EPOCHS)
                # The softmax's Jacobian, diag(p) − p pᵀ, applied to p − q.
                pull = (p - self._sharpened) * p
                gradient += 2 * weight / len(logits) * (pull - p * pull.sum(axis=1, keepdims=True))
            gradient[labels.nodes] += on_labelled
            return value, gradient

        return loss
