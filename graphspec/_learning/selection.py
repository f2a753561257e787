"""Fitting the models of nodes: which candidates are tried, and how much each then counts."""

from typing import NamedTuple

import numpy as np

from .._backend import Array
from ..nn.losses import Labels, Targets, logits_of, predictions
from ..nn.training import History
from . import convex, models
from .blending import Blend, fit_blend
from .convex import Candidate
from .ensemble import Ensemble, Member, vote
from .labels import evidence, folds, hold_out
from .node_training import Problem, Trainer
from .views import Views

VALIDATION_SHARE = 0.2
AMPLE = 150  # with less evidence than this, no labels can be spared to choose among networks
STUDENT_EPOCHS, STUDENT_SHARE, TEACHER_SIZE = 100, 0.7, 2.0
MOST_IMBALANCE = 6  # between the classes' labels: beyond it, a network loses the rare ones
# A network's share of the vote falls by e for each MARGIN by which its loss trails the best.
MARGIN, LEAST_SHARE = 0.05, 0.1
MOST_TALL_NODES = 250_000
NETWORKS, EVERY_NODE = "networks", slice(None)
# The root mean square of the logits, if the labels cannot tell. More classes need larger ones.
CONFIDENCE = {"classes": 0.38, "flags": 0.8, "numbers": 0.6}
EXPECTED = {"self-trained": 1.0, "wide": 0.15}
EXPECTED_OF_A_TABLE = {"self-trained": 0.6, "wide": 0.4, "far": 0.2}
EXPECTED_WITHOUT_FEATURES = {"wide": 0.5, "far": 0.5}


class Outcome(NamedTuple):
    ensemble: Ensemble  # for any graph
    logits: Array  # for this one, where the labels themselves can spread too
    held: Labels
    held_logits: Array  # from models that did not train on those labels
    history: History
    chosen_epoch: int


def fit_gcn(problem: Problem, labels: Labels, val: Array) -> Outcome:
    val = hold_out(labels, problem.rng, VALIDATION_SHARE) if val is None else val
    trainer = Trainer(models.KIPF, problem, labels.values.shape[1])
    trainer.follow_the_paper(labels[~val], labels[val])
    logits, members = trainer.logits(), [Member(trainer.design, trainer.params, 1.0)]
    ensemble = Ensemble(labels.task, problem.x.shape[1], members, 1.0, np.zeros(logits.shape[1]))
    course = trainer.history, trainer.chosen_epoch
    return Outcome(ensemble, logits, labels[val], logits[labels.nodes[val]], *course)


def fit_spectral(problem: Problem, labels: Labels, val: Array) -> Outcome:
    """`val` is a mask of labels never to train on."""
    selection = _Selection(problem, labels, val)
    return selection.race() if selection.has_validation else selection.teach()


class _Selection:
    def __init__(self, problem: Problem, labels: Labels, val: Array) -> None:
        """Fit the convex candidates, with and without each set of held-out labels."""
        self._problem, self._task, self._val_is_given = problem, labels.task, val is not None
        self._labels = labels if val is None else labels[~val]
        if val is None and evidence(labels) >= AMPLE:
            val = hold_out(labels, problem.rng, VALIDATION_SHARE)
        self.has_validation = val is not None and bool(val.any())
        masks = [val] if self.has_validation else folds(labels, problem.rng)
        self._folds = len(masks)
        self._rest = labels[~val] if self.has_validation else labels
        self._held = labels[np.concatenate([np.zeros(0, int), *map(np.flatnonzero, masks)])]
        self._base = logits_of(self._task, self._labels.usual)
        # Training labels are often picked evenly, while validation labels show the real shares.
        self._prior = logits_of(self._task, labels.usual)

        fits: list[convex.Fit] = [(self._labels, EVERY_NODE)]
        if not self.has_validation:
            fits += [(labels[~mask], labels.nodes[mask]) for mask in masks]
        elif not self._val_is_given:
            fits.append((self._rest, EVERY_NODE))
        self._views, names = Views(problem.graph, problem.X, {}), ["counts"]
        if problem.has_features:
            names += ["smoothed", "own", "around", "opposed"]
            names += ["curved"] * (self._views.is_narrow and not self.has_validation)
        self._final, *others = convex.fit_all(
            problem.graph, self._views, names, fits, self._labels.usual
        )
        self._blind = _logits(others[0] if others else self._final)  # to the validation labels
        self._on_held = {
            name: self._blind[name][self._held.nodes]
            if self.has_validation
            else np.concatenate([z[:0], *(table[name].logits for table in others)])
            for name, z in _logits(self._final).items()
        }
        shares = EXPECTED_OF_A_TABLE if self._views.is_narrow else EXPECTED
        shares = shares if problem.has_features else EXPECTED_WITHOUT_FEATURES
        size = CONFIDENCE[self._task] * (len(self._base) ** 0.5 if self._task == "classes" else 1)
        self._expected = {
            name if name in self._final else "smoothed 0.1": share * size
            for name, share in shares.items()
        }

    def teach(self) -> Outcome:
        """With few labels, cross-validation weighs the convex candidates, and one network then
        learns from their blend. Nothing is left to check it on, so it takes weight from the
        smoothed models only where it is known to improve on them."""
        here, anywhere = self._blends(self._expected)
        agree, usual = self._neighbours_agree(here), self._labels.usual
        trainer = self._trainer(models.AGREE_NARROW if agree else models.DEEP_CAUTIOUS)
        trainer.settle(self._labels, self._teacher(here, _logits(self._final)), STUDENT_EPOCHS)
        even = self._task == "classes" and usual.max() <= MOST_IMBALANCE * usual.min()
        share = STUDENT_SHARE * (agree and even and self._problem.is_redundant)
        # The final models have more labels than those of the folds, and deserve more confidence.
        gain = (self._folds / (self._folds - 1)) ** 0.25 if even and self._folds else 1

        def handed_over(blend: Blend) -> Blend:
            weights = {name: gain * weight for name, weight in blend.weights.items()}
            smooth = {k: w for k, w in weights.items() if self._final[k].view == "smoothed"}
            kept = weights | {name: (1 - share) * weight for name, weight in smooth.items()}
            return Blend(kept | {NETWORKS: share * sum(smooth.values())}, blend.offset)

        held_logits, here, anywhere = here(self._on_held), handed_over(here), handed_over(anywhere)
        if not self._problem.has_features:  # only the network can carry the labels to other edges
            anywhere = Blend({NETWORKS: sum(here.weights.values())}, here.offset)
        return self._outcome([trainer], [1.0], here, anywhere, held_logits)

    def race(self) -> Outcome:
        """With a validation set, networks compete on it, and their vote joins the blend."""
        trainers = sorted(self._raced(), key=lambda trainer: trainer.val_loss)
        losses = np.array([trainer.val_loss for trainer in trainers]) + 1e-9
        shares = np.exp((1 - losses / losses[0]) / MARGIN)
        shares = (shares[shares > LEAST_SHARE] / shares[shares > LEAST_SHARE].sum()).tolist()
        trainers = trainers[: len(shares)]

        voted = self._voted(trainers, shares)
        self._on_held[NETWORKS] = voted.logits[self._held.nodes]
        here, anywhere = self._blends({NETWORKS: voted.size})
        if not self._val_is_given:  # the labels that were set aside now train too
            for trainer in trainers:
                trainer.settle(self._labels, None, 10 + (trainer.chosen_epoch - 1) // 3)
        return self._outcome(trainers, shares, here, anywhere, here(self._on_held))

    def _raced(self) -> list[Trainer]:
        """Each design is tried only if those before it leave it a chance."""
        blend, trainers = fit_blend(self._on_held, self._held, self._prior, self._expected), []
        teacher = self._teacher(blend, self._blind)
        losses = [float(Targets(np, self._held)(blend(self._on_held))[0])]

        def run(design: models.Design) -> float:
            trainers.append(trainer := self._trainer(design))
            trainer.race(self._rest, self._held, None if design.blocks else teacher, min(losses))
            losses.append(trainer.val_loss)
            return trainer.val_loss

        agree = self._neighbours_agree(blend)
        if run(models.AGREE) <= 1.05 * losses[0]:
            run(models.AGREE_NARROW)
        if not agree:
            run(models.DIFFER)
        if not agree or evidence(self._rest) >= AMPLE:
            shallow, small = min(losses), self._problem.graph.shape[0] <= MOST_TALL_NODES
            run(models.TALL if run(models.DEEP) < 0.9 * shallow and small else models.DEEP_CAUTIOUS)
        return trainers

    def _trainer(self, design: models.Design) -> Trainer:
        return Trainer(design, self._problem, len(self._base))

    def _neighbours_agree(self, blend: Blend) -> bool:
        smooth = [
            w
            for k, w in blend.weights.items()
            if k in convex.REACHES or self._final[k].view == "smoothed"
        ]
        return bool(np.sum(smooth) > np.sum([*blend.weights.values()]) / 2)

    def _teacher(self, blend: Blend, logits: dict[str, Array]) -> Array:
        z = blend(logits) - blend.offset
        if self._task == "classes":
            z *= TEACHER_SIZE / (z.std() or 1)
        return predictions(self._task, blend.offset + z)

    def _blends(self, expected: dict[str, float]) -> tuple[Blend, Blend]:
        """One of all candidates, and one of those that need no labels on the graph."""
        portable = {k: z for k, z in self._on_held.items() if k == NETWORKS or self._final[k].view}
        here = fit_blend(self._on_held, self._held, self._prior, expected)
        return here, fit_blend(portable, self._held, self._prior, expected)

    def _voted(self, trainers: list[Trainer], shares: list[float]) -> Candidate:
        logits = vote(self._task, shares, [trainer.logits() for trainer in trainers])
        return Candidate.of(logits - self._base, EVERY_NODE)

    def _outcome(
        self,
        trainers: list[Trainer],
        shares: list[float],
        here: Blend,
        anywhere: Blend,
        held_logits: Array,
    ) -> Outcome:
        voted = self._voted(trainers, shares)
        matrices: dict[str, Array] = {}
        for name, found in self._final.items():
            if np.any(weight := anywhere.weights.get(name, 0)):
                matrix = weight / found.size * found.matrix
                matrices[found.view] = matrices.get(found.view, 0) + matrix
        weight = anywhere.weights[NETWORKS] / voted.size
        members = [Member(t.design, t.params, share) for t, share in zip(trainers, shares)]
        inputs, offset = self._problem.x.shape[1], anywhere.offset - weight * self._base
        ensemble = Ensemble(
            self._task, inputs, members, weight, offset, matrices, self._views.fitted
        )
        logits = here(_logits(self._final) | {NETWORKS: voted.logits})
        best = trainers[0]
        return Outcome(ensemble, logits, self._held, held_logits, best.history, best.chosen_epoch)


def _logits(candidates: dict[str, Candidate]) -> dict[str, Array]:
    return {name: candidate.logits for name, candidate in candidates.items()}
