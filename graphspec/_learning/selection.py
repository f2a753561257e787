"""Fitting the models of nodes: which candidates are tried, and how much each then counts."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import Array
from ..nn.losses import Labels, Targets, logits_of, predictions
from ..nn.training import History
from . import convex, models
from .blending import Blend, cross_fitted, fit_blend
from .convex import AROUND, CLOSELY_AROUND, CURVED, DEGREES, LINEAR, OWN, SMOOTHED, Candidate
from .ensemble import Ensemble, Head, Member, vote
from .labels import evidence, folds, hold_out
from .node_training import Problem, Trainer
from .propagation import FAR, HIGH_PASS, NEAR, POISSON, WIDE, Propagation
from .views import Views

NETWORKS = "networks"  # the name of the networks' vote, as a candidate in a blend
AVERAGING = {NEAR, WIDE, FAR, POISSON, SMOOTHED}  # the candidates that take neighbours to agree
EVERY_NODE = slice(None)

VALIDATION_SHARE = 0.2
AMPLE = 150  # with less evidence than this, no labels can be spared to choose among networks

# With few labels one network, the student, learns from the blend of the convex candidates.
STUDENT_EPOCHS = 40
IDLE_EPOCHS = 15  # if it has no vote, and only serves `embed` and `response`
STUDENT_SHARE = 0.7  # of the smoothed model's weight, where the student takes over from it
TEACHER_SIZE = 2.0  # the standard deviation of the logits that it learns from
MOST_IMBALANCE = 6  # between the classes' labels: beyond it, a network loses the rare ones

# With many, networks race. A share of the vote falls by e for each MARGIN that a loss trails by.
MARGIN = 0.05
LEAST_SHARE = 0.1  # of the best network's: one with less is not worth keeping
DEPTH_HELPS = 0.9  # times the best shallow loss: a deep network earns a deeper one's trial
MOST_TALL_NODES = 250_000  # the tallest design keeps the activations of all its blocks

# The root mean square of the logits, if the labels cannot tell. More classes need larger ones.
CONFIDENCE = {"classes": 0.38, "flags": 0.8, "numbers": 0.6}
# The candidates' shares of the blend, before any label is seen.
EXPECTED = {SMOOTHED: 1.0, WIDE: 0.15}
EXPECTED_OF_A_TABLE = {SMOOTHED: 0.6, WIDE: 0.4, FAR: 0.2}
EXPECTED_OF_THE_GRAPH_ALONE = {FAR: 0.5, POISSON: 0.5}
# Features add nothing to the graph if they are no more alike across its edges than noise is, or so
# much alike that it was probably made from them.
SIGNIFICANT = 4.0  # standard errors of their correlation
REDUNDANT = 0.6


class HeldOut(NamedTuple):
    """Labels, with their logits from models that did not train on them."""

    labels: Labels
    honest: Array  # nor were the blend's weights fitted to them
    labelled: Array
    unlabelled: Array


class Outcome(NamedTuple):
    ensemble: Ensemble
    logits: Array  # for the fitted graph
    unlabelled_logits: Array  # the same, if its labels were not known
    labels: Labels  # that were spread
    held: HeldOut
    shares: dict[str, float]  # of each candidate in the blend
    history: History
    chosen_epoch: int


class Fit(NamedTuple):
    labels: Labels  # to learn from
    nodes: Any  # to predict


def fit_gcn(problem: Problem, labels: Labels, val: Array) -> Outcome:
    """Kipf and Welling's one network. `val` is a mask of labels never to train on."""
    if val is None:
        val = hold_out(labels, problem.rng, VALIDATION_SHARE)
    trainer = Trainer(models.KIPF, problem, labels.values.shape[1])
    trainer.follow_the_paper(labels[~val], labels[val])
    logits = trainer.logits()
    members = [Member(trainer.design, trainer.params, share=1.0)]
    head = Head(1.0, np.zeros(logits.shape[1]), {}, {})
    ensemble = Ensemble(labels.task, problem.x.shape[1], members, head)
    held = HeldOut(labels[val], *[logits[labels.nodes[val]]] * 3)
    course = trainer.history, trainer.chosen_epoch
    return Outcome(ensemble, logits, logits, labels[:0], held, {NETWORKS: 1.0}, *course)


def fit_spectral(problem: Problem, labels: Labels, val: Array) -> Outcome:
    """`val` is a mask of labels never to train on."""
    selection = _Selection(problem, labels, val)
    return selection.race() if selection.has_validation else selection.teach()


class _Selection:
    """The convex candidates, fitted with and without each set of held-out labels.

    Labels are held out as one validation set if the user gave one or there are enough, and
    otherwise fold by fold. Two blends come of them, for a graph with known labels and without.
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
        """Every convex candidate by name, for each of several sets of labels."""
        problem, found = self._problem, []
        spreading = [NEAR, WIDE, FAR, HIGH_PASS] + ([] if self.has_validation else [POISSON])
        propagation = Propagation(problem.graph, self._labels.usual)
        for labels, nodes in fits:
            spread = propagation.logits(spreading, labels)
            found.append({name: Candidate.of(logits, nodes) for name, logits in spread.items()})

        linear = [SMOOTHED, OWN, AROUND] if problem.has_features else []
        if problem.has_features and self._task == "numbers":
            linear.append(CLOSELY_AROUND)
        if problem.has_features and self._views.is_narrow and not self.has_validation:
            linear.append(CURVED)
        for name in [*linear, DEGREES]:
            if problem.is_late:
                break
            x = self._views[LINEAR[name].view]
            for (labels, nodes), table in zip(fits, found):
                matrix = convex.coefficients(name, x, labels, self._base)
                table[name] = Candidate.of(x @ matrix.astype(x.dtype), nodes, matrix)
        return found

    def _expected_weights(self) -> dict[str, float]:
        shares = EXPECTED_OF_THE_GRAPH_ALONE
        if SMOOTHED in self._final:
            likeness, error = self._views.likeness
            if SIGNIFICANT * error < abs(likeness) < REDUNDANT:
                shares = EXPECTED_OF_A_TABLE if self._views.is_narrow else EXPECTED
        size = CONFIDENCE[self._task]
        if self._task == "classes":
            size *= len(self._base) ** 0.5
        return {name if name in self._final else WIDE: size * s for name, s in shares.items()}

    def teach(self) -> Outcome:
        """With few labels, cross-validation weighs the convex candidates, and one network then
        learns from their blend. Nothing is left to check it on, so it takes weight from the
        smoothed model only where it is known to improve on that."""
        labelled, unlabelled = self._blends(self._expected)
        usual = self._labels.usual
        is_balanced = self._task == "classes" and usual.max() <= MOST_IMBALANCE * usual.min()
        votes = is_balanced and self._problem.is_redundant and self._neighbours_agree(labelled)
        votes = votes and _shares(labelled).get(SMOOTHED, 0) > LEAST_SHARE

        epochs = STUDENT_EPOCHS if votes else IDLE_EPOCHS
        trainer = self._trainer(models.STUDENT)
        trainer.settle(self._labels, self._teacher(labelled, _logits(self._final)), epochs)
        share = STUDENT_SHARE if votes and not self._problem.is_late else 0.0
        gain = 1.0
        if is_balanced and self._folds:
            # The final models have more labels than the folds' had, and deserve more confidence.
            gain = (self._folds / (self._folds - 1)) ** 0.25

        def with_student(blend: Blend) -> Blend:
            weights = {name: gain * weight for name, weight in blend.weights.items()}
            if share:
                weights[NETWORKS] = share * weights[SMOOTHED]
                weights[SMOOTHED] = (1 - share) * weights[SMOOTHED]
            return blend._replace(weights=weights)

        return self._outcome([trainer], [1.0], with_student(labelled), with_student(unlabelled))

    def race(self) -> Outcome:
        """With a validation set, networks compete on it, and their vote joins the blend."""
        blend = fit_blend(self._on_held, self._held, self._prior, self._expected)
        teacher = self._teacher(blend, self._from_rest)
        if not self._problem.has_features:  # a network could only learn these nodes by heart
            trainer = self._trainer(models.STUDENT)
            trainer.settle(self._labels, teacher, IDLE_EPOCHS)
            return self._outcome([trainer], [1.0], *self._blends(self._expected))

        trainers = sorted(self._raced(blend, teacher), key=lambda trainer: trainer.val_loss)
        losses = np.array([trainer.val_loss for trainer in trainers]) + 1e-9  # one may be 0
        votes = np.exp((1 - losses / losses[0]) / MARGIN)
        votes = votes[votes > LEAST_SHARE]
        shares = (votes / votes.sum()).tolist()
        trainers = trainers[: len(shares)]

        voted = self._voted(trainers, shares)
        self._on_held[NETWORKS] = voted.logits[self._held.nodes]
        blends = self._blends({NETWORKS: voted.size})
        if not self._val_is_given and not self._problem.is_late:  # those labels now train too
            for trainer in trainers:
                epochs = 10 + (trainer.chosen_epoch - 1) // 3  # it starts from its best epoch
                trainer.settle(self._labels, None, epochs)
        return self._outcome(trainers, shares, *blends)

    def _raced(self, blend: Blend, teacher: Array) -> list[Trainer]:
        """Each design is tried only if those before it leave it a chance."""
        convex_loss, _ = Targets(np, self._held)(blend(self._on_held))
        losses = [float(convex_loss)]
        trainers = []

        def run(design: models.Design) -> float:
            trainer = self._trainer(design)
            trainer.race(self._rest, self._held, None if design.blocks else teacher, min(losses))
            trainers.append(trainer)
            losses.append(trainer.val_loss)
            return trainer.val_loss

        run(models.AGREE)
        may_need_depth = not self._neighbours_agree(blend) or evidence(self._rest) >= AMPLE
        if may_need_depth and not self._problem.is_late:
            shallow_loss = min(losses)
            depth_helps = run(models.DEEP) < DEPTH_HELPS * shallow_loss
            is_affordable = self._problem.graph.shape[0] <= MOST_TALL_NODES
            if depth_helps and is_affordable and not self._problem.is_late:
                run(models.TALL)
        return trainers

    def _trainer(self, design: models.Design) -> Trainer:
        return Trainer(design, self._problem, len(self._base))

    def _neighbours_agree(self, blend: Blend) -> bool:
        return sum(share for name, share in _shares(blend).items() if name in AVERAGING) > 0.5

    def _teacher(self, blend: Blend, logits: dict[str, Array]) -> Array:
        """The blend's predictions, for a network to imitate. Classes get a fixed confidence."""
        z = blend(logits) - blend.offset
        if self._task == "classes":
            z *= TEACHER_SIZE / (z.std() or 1)
        return predictions(self._task, blend.offset + z)

    def _blends(self, expected: dict[str, float]) -> tuple[Blend, Blend]:
        """One of all the candidates, and one of those that need no labels on the graph."""
        trained = {k: z for k, z in self._on_held.items() if k == NETWORKS or k in LINEAR}
        of_trained = {name: weight for name, weight in expected.items() if name in trained}
        if not of_trained and trained:  # the first linear model takes the place of propagation
            of_trained = {next(iter(trained)): sum(expected.values())}
        labelled = fit_blend(self._on_held, self._held, self._prior, expected)
        unlabelled = fit_blend(trained, self._held, self._prior, of_trained)
        self._on_held_out = HeldOut(
            self._held,
            cross_fitted(self._on_held, self._held, self._prior, expected),
            labelled(self._on_held),
            np.broadcast_to(unlabelled(self._on_held), self._held.values.shape),
        )
        return labelled, unlabelled

    def _voted(self, trainers: list[Trainer], shares: list[float]) -> Candidate:
        logits = vote(self._task, shares, [trainer.logits() for trainer in trainers])
        return Candidate.of(logits - self._base, EVERY_NODE)

    def _head(self, blend: Blend, final: dict[str, Candidate]) -> Head:
        weight, spreads = np.zeros(()), {}
        matrices: dict[str, Array] = {}
        for name, each in blend.weights.items():
            gain = np.asarray(each / final[name].size)
            if name == NETWORKS:
                weight = gain
            elif name in LINEAR and gain.any():
                view = LINEAR[name].view  # on which two models add up to one
                matrices[view] = matrices.get(view, 0) + gain * final[name].matrix
            elif gain.any():
                spreads[name] = gain
        offset = blend.offset - weight * self._base  # the blend saw the vote less the base
        return Head(weight, offset, matrices, spreads)

    def _outcome(
        self, trainers: list[Trainer], shares: list[float], labelled: Blend, unlabelled: Blend
    ) -> Outcome:
        final = dict(self._final)
        if NETWORKS in labelled.weights:
            final[NETWORKS] = self._voted(trainers, shares)
        ensemble = Ensemble(
            self._task,
            self._problem.x.shape[1],
            [Member(t.design, t.params, share) for t, share in zip(trainers, shares)],
            self._head(unlabelled, final),
            self._head(labelled, final),
            self._labels.usual,
            self._views.fitted,
        )
        logits = labelled(_logits(final))
        return Outcome(
            ensemble,
            logits,
            np.broadcast_to(unlabelled(_logits(final)), logits.shape),
            self._labels,
            self._on_held_out,
            _shares(labelled),
            trainers[0].history,
            trainers[0].chosen_epoch,
        )


def _shares(blend: Blend) -> dict[str, float]:
    weights = {name: float(np.mean(weight)) for name, weight in blend.weights.items()}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _logits(candidates: dict[str, Candidate]) -> dict[str, Array]:
    return {name: candidate.logits for name, candidate in candidates.items()}
