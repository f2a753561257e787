"""Fitting the models of nodes: which candidates are tried, and how much each then counts."""

from typing import NamedTuple

import numpy as np

from .._backend import Array
from ..nn.losses import Labels, Targets, logits_of, predictions
from ..nn.training import History
from . import convex, models
from .blending import Blend, fit_blend
from .convex import Candidate, Fit
from .ensemble import Ensemble, Member, vote
from .labels import evidence, folds, hold_out
from .node_training import Problem, Trainer
from .views import Views

NETWORKS = "networks"  # the name of the networks' vote, as a candidate in a blend
EVERY_NODE = slice(None)

VALIDATION_SHARE = 0.2
AMPLE = 150  # with less evidence than this, no labels can be spared to choose among networks

# With few labels one network, the student, learns from the blend of the convex candidates.
STUDENT_EPOCHS = 100
STUDENT_SHARE = 0.7  # of the smoothed models' weight, where the student takes over from them
TEACHER_SIZE = 2.0  # the standard deviation of the logits that it learns from
MOST_IMBALANCE = 6  # between the classes' labels: beyond it, a network loses the rare ones

# With many, networks race. A share of the vote falls by e for each MARGIN that a loss trails by.
MARGIN = 0.05
LEAST_SHARE = 0.1  # of the best network's: one with less is not worth keeping
CLOSE_ENOUGH = 1.05  # times the convex blend's loss: a shallow network earns a variant's trial
DEPTH_HELPS = 0.9  # times the best shallow loss: a deep network earns a deeper one's trial
MOST_TALL_NODES = 250_000  # the tallest design keeps the activations of all its blocks

# The root mean square of the logits, if the labels cannot tell. More classes need larger ones.
CONFIDENCE = {"classes": 0.38, "flags": 0.8, "numbers": 0.6}
# The candidates' shares of the blend, before any label is seen.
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
    """Kipf and Welling's one network. `val` is a mask of labels never to train on."""
    if val is None:
        val = hold_out(labels, problem.rng, VALIDATION_SHARE)
    trainer = Trainer(models.KIPF, problem, labels.values.shape[1])
    trainer.follow_the_paper(labels[~val], labels[val])
    logits = trainer.logits()
    members = [Member(trainer.design, trainer.params, share=1.0)]
    offset = np.zeros(logits.shape[1])
    ensemble = Ensemble(labels.task, problem.x.shape[1], members, weight=1.0, offset=offset)
    held_logits = logits[labels.nodes[val]]
    return Outcome(
        ensemble, logits, labels[val], held_logits, trainer.history, trainer.chosen_epoch
    )


def fit_spectral(problem: Problem, labels: Labels, val: Array) -> Outcome:
    """`val` is a mask of labels never to train on."""
    selection = _Selection(problem, labels, val)
    return selection.race() if selection.has_validation else selection.teach()


class _Selection:
    """The convex candidates, fitted with and without each set of held-out labels.

    Labels are held out as one validation set if the user gave one or there are enough, and
    otherwise fold by fold. Two blends come of them: `here` is for the fitted graph, and `anywhere`
    leaves out label propagation, which has no labels to spread on another.
    """

    def __init__(self, problem: Problem, labels: Labels, val: Array) -> None:
        self._problem = problem
        self._task = labels.task
        self._val_is_given = val is not None
        self._labels = labels[~val] if self._val_is_given else labels  # for the final models
        self._base = logits_of(self._task, self._labels.usual)
        # Training labels are often picked evenly, while validation labels show the real shares.
        self._prior = logits_of(self._task, labels.usual)
        self._views = Views(problem.graph, problem.X, {})

        if val is None and evidence(labels) >= AMPLE:
            val = hold_out(labels, problem.rng, VALIDATION_SHARE)
        self.has_validation = val is not None and bool(val.any())
        if self.has_validation:
            self._validate(labels, val)
        else:
            self._cross_validate(labels)
        self._expected = self._expected_weights()

    def _validate(self, labels: Labels, val: Array) -> None:
        """Fit the candidates, and predict the validation labels from the rest."""
        self._held, self._rest = labels[val], labels[~val]
        fits = [Fit(self._labels, EVERY_NODE)]
        if not self._val_is_given:  # the final models see the validation labels, so fit others
            fits.append(Fit(self._rest, EVERY_NODE))
        found = self._fit_candidates(fits)
        self._final = found[0]
        self._from_rest = _logits(found[-1])
        self._on_held = {name: z[self._held.nodes] for name, z in self._from_rest.items()}

    def _cross_validate(self, labels: Labels) -> None:
        """Fit the candidates, and predict each fold from the others. There may be no folds."""
        masks = folds(labels, self._problem.rng)
        self._folds = len(masks)
        self._held = labels[np.concatenate([np.zeros(0, int), *map(np.flatnonzero, masks)])]
        fits = [Fit(self._labels, EVERY_NODE)]
        fits += [Fit(labels[~mask], labels.nodes[mask]) for mask in masks]
        self._final, *by_fold = self._fit_candidates(fits)
        self._on_held = {
            name: np.concatenate([final.logits[:0], *(fold[name].logits for fold in by_fold)])
            for name, final in self._final.items()
        }

    def _fit_candidates(self, fits: list[Fit]) -> list[dict[str, Candidate]]:
        names = ["counts"]
        if self._problem.has_features:
            names += ["smoothed", "own", "around", "opposed"]
            if self._views.is_narrow and not self.has_validation:
                names.append("curved")
        return convex.fit_all(self._problem.graph, self._views, names, fits, self._labels.usual)

    def _expected_weights(self) -> dict[str, float]:
        if not self._problem.has_features:
            shares = EXPECTED_WITHOUT_FEATURES
        elif self._views.is_narrow:
            shares = EXPECTED_OF_A_TABLE
        else:
            shares = EXPECTED
        size = CONFIDENCE[self._task]
        if self._task == "classes":
            size *= len(self._base) ** 0.5
        # Only classes are self-trained. Other tasks get the model that self-training starts from.
        return {
            name if name in self._final else "smoothed 0.1": share * size
            for name, share in shares.items()
        }

    def teach(self) -> Outcome:
        """With few labels, cross-validation weighs the convex candidates, and one network then
        learns from their blend. Nothing is left to check it on, so it takes weight from the
        smoothed models only where it is known to improve on them."""
        here, anywhere = self._blends(self._expected)
        held_logits = here(self._on_held)
        agree = self._neighbours_agree(here)
        trainer = self._trainer(models.AGREE_NARROW if agree else models.DEEP_CAUTIOUS)
        trainer.settle(self._labels, self._teacher(here, _logits(self._final)), STUDENT_EPOCHS)

        usual = self._labels.usual
        is_balanced = self._task == "classes" and usual.max() <= MOST_IMBALANCE * usual.min()
        share = 0.0
        if agree and is_balanced and self._problem.is_redundant:
            share = STUDENT_SHARE
        gain = 1.0
        if is_balanced and self._folds:
            # The final models have more labels than the folds' had, and deserve more confidence.
            gain = (self._folds / (self._folds - 1)) ** 0.25

        def with_student(blend: Blend) -> Blend:
            weights = {name: gain * weight for name, weight in blend.weights.items()}
            smooth = {k: w for k, w in weights.items() if self._final[k].view == "smoothed"}
            for name, weight in smooth.items():
                weights[name] = (1 - share) * weight
            weights[NETWORKS] = share * sum(smooth.values())
            return Blend(weights, blend.offset)

        here, anywhere = with_student(here), with_student(anywhere)
        if not self._problem.has_features:  # only the network can carry the labels to other edges
            anywhere = Blend({NETWORKS: sum(here.weights.values())}, here.offset)
        return self._outcome([trainer], [1.0], here, anywhere, held_logits)

    def race(self) -> Outcome:
        """With a validation set, networks compete on it, and their vote joins the blend."""
        trainers = sorted(self._raced(), key=lambda trainer: trainer.val_loss)
        losses = np.array([trainer.val_loss for trainer in trainers]) + 1e-9  # one may be 0
        votes = np.exp((1 - losses / losses[0]) / MARGIN)
        votes = votes[votes > LEAST_SHARE]
        shares = (votes / votes.sum()).tolist()
        trainers = trainers[: len(shares)]

        voted = self._voted(trainers, shares)
        self._on_held[NETWORKS] = voted.logits[self._held.nodes]
        here, anywhere = self._blends({NETWORKS: voted.size})
        if not self._val_is_given:  # the labels that were set aside now train too
            for trainer in trainers:
                epochs = 10 + (trainer.chosen_epoch - 1) // 3  # it starts from its best epoch
                trainer.settle(self._labels, None, epochs)
        return self._outcome(trainers, shares, here, anywhere, here(self._on_held))

    def _raced(self) -> list[Trainer]:
        """Each design is tried only if those before it leave it a chance."""
        blend = fit_blend(self._on_held, self._held, self._prior, self._expected)
        teacher = self._teacher(blend, self._from_rest)
        convex_loss, _ = Targets(np, self._held)(blend(self._on_held))
        losses = [float(convex_loss)]
        trainers = []

        def run(design: models.Design) -> float:
            trainer = self._trainer(design)
            trainer.race(self._rest, self._held, None if design.blocks else teacher, min(losses))
            trainers.append(trainer)
            losses.append(trainer.val_loss)
            return trainer.val_loss

        agree = self._neighbours_agree(blend)
        if run(models.AGREE) <= CLOSE_ENOUGH * losses[0]:
            run(models.AGREE_NARROW)
        if not agree:
            run(models.DIFFER)
        if not agree or evidence(self._rest) >= AMPLE:
            shallow_loss = min(losses)
            depth_helps = run(models.DEEP) < DEPTH_HELPS * shallow_loss
            if depth_helps and self._problem.graph.shape[0] <= MOST_TALL_NODES:
                run(models.TALL)
            else:
                run(models.DEEP_CAUTIOUS)
        return trainers

    def _trainer(self, design: models.Design) -> Trainer:
        return Trainer(design, self._problem, len(self._base))

    def _neighbours_agree(self, blend: Blend) -> bool:
        """Whether most of the weight is on candidates that average over neighbours."""
        smooth = [
            weight
            for name, weight in blend.weights.items()
            if name in convex.REACHES or self._final[name].view == "smoothed"
        ]
        return bool(np.sum(smooth) > np.sum(list(blend.weights.values())) / 2)

    def _teacher(self, blend: Blend, logits: dict[str, Array]) -> Array:
        """The blend's predictions, for a network to imitate. Classes get a fixed confidence."""
        z = blend(logits) - blend.offset
        if self._task == "classes":
            z *= TEACHER_SIZE / (z.std() or 1)
        return predictions(self._task, blend.offset + z)

    def _blends(self, expected: dict[str, float]) -> tuple[Blend, Blend]:
        """One of all candidates, and one of those that need no labels on the graph."""
        portable = {k: z for k, z in self._on_held.items() if k == NETWORKS or self._final[k].view}
        here = fit_blend(self._on_held, self._held, self._prior, expected)
        anywhere = fit_blend(portable, self._held, self._prior, expected)
        return here, anywhere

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
        # Linear models on the same view add up to one.
        matrices: dict[str, Array] = {}
        for name, found in self._final.items():
            weight = anywhere.weights.get(name, 0)
            if np.any(weight):
                matrix = weight / found.size * found.matrix
                matrices[found.view] = matrices.get(found.view, 0) + matrix
        weight = anywhere.weights[NETWORKS] / voted.size
        members = [Member(t.design, t.params, share) for t, share in zip(trainers, shares)]
        inputs = self._problem.x.shape[1]
        offset = anywhere.offset - weight * self._base  # the blend saw the vote less the base
        ensemble = Ensemble(
            self._task, inputs, members, weight, offset, matrices, self._views.fitted
        )
        logits = here(_logits(self._final) | {NETWORKS: voted.logits})
        best = trainers[0]
        return Outcome(ensemble, logits, self._held, held_logits, best.history, best.chosen_epoch)


def _logits(candidates: dict[str, Candidate]) -> dict[str, Array]:
    return {name: candidate.logits for name, candidate in candidates.items()}
