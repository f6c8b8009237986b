"""The way into the default learner: trees on arrays, on a first stage if the table needs one."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from polymargin.boosting.constants import CONSTANTS, Constants
from polymargin.boosting.fitting import Fit, fit_forest
from polymargin.boosting.forest import Forest
from polymargin.boosting.rows import NO_ROWS, HeldOut
from polymargin.boosting.settings import Settings
from polymargin.features import Matrix
from polymargin.losses import Loss
from polymargin.stacking.cross_fitting import FoldPlan
from polymargin.stacking.labelled import FeatureBlocks, Labelled
from polymargin.stacking.learning import fit_stage, honest_inputs
from polymargin.stacking.levels import hidden_rows
from polymargin.stacking.model import Stack, forest_of, with_forest
from polymargin.stacking.stage import FirstStage, TreeInputs
from polymargin.validation import Splitter, best_scale, log_losses
from polymargin.validation.conformal import MATCHED_ROWS, matching_scale

_FEWEST_GROUPS, _FEWEST_MOMENTS = 30, 3  # that may be held out to stop and calibrate a fit
_GROUP_FOLDS = 5
_EVEN_HANDED = replace(CONSTANTS, exploration=1e6, sharp_jump=np.inf)
_MOST_ROWS_TO_RETRY = 100_000
_LITTLE_BETTER = 1.1  # a ratio of log-losses
_MOST_SCORES = 2**22

Validation = tuple[Matrix, np.ndarray, np.ndarray]  # X, y and weights


class StackFit(NamedTuple):
    """A fitted model, and how it came about."""

    model: Forest | Stack
    settings: Settings
    curve: np.ndarray  # rows of (rounds, held-out log-loss)
    held_out: HeldOut  # with margin vectors as sure as the model's own
    out_of_fold: HeldOut | None = None  # many more rows, from a slightly weaker model

    @classmethod
    def of(cls, stage: FirstStage | None, fit: Fit, factor: float) -> "StackFit":
        """Put the trees on their stage. `factor` is the `trial_factor` of the fit."""
        held_out = fit.held_out._replace(scores=fit.held_out.scores * factor)
        model = Stack(stage, fit.forest) if stage else fit.forest
        return cls(model, fit.settings, fit.curve, held_out)

    def without(self, is_left_out: np.ndarray) -> "StackFit":
        """Forget the held-out scores of some rows, which are unlike new ones."""

        def kept(scored: HeldOut) -> HeldOut:
            return HeldOut._make(part[~is_left_out[scored.rows]] for part in scored)

        out_of_fold = self.out_of_fold and kept(self.out_of_fold)
        return self._replace(held_out=kept(self.held_out), out_of_fold=out_of_fold)


def trial_factor(trial: Forest, forest: Forest, inputs: TreeInputs, held_out: np.ndarray) -> float:
    """Return how much surer the finished forest is than the one that scored the held-out rows."""
    trained = np.delete(np.arange(inputs.X.shape[0]), held_out)
    some = inputs.take(trained[:: len(trained) // MATCHED_ROWS + 1])
    return matching_scale(some.scores(trial), some.scores(forest)) if len(trained) else 1.0


@dataclass(frozen=True)
class StackLearner:
    """All that a fit depends on, apart from its rows."""

    layout: FeatureBlocks
    loss: Loss
    temperature: float = 1.0
    chosen: dict[str, Any] | None = None
    earlier: Forest | Stack | None = None  # to add rounds to
    seed: int = 0
    threads: int = 1
    constants: Constants = CONSTANTS

    @property
    def has_stage(self) -> bool:
        return isinstance(self.earlier, Stack) if self.earlier else self.layout.needs_stage

    def fit_holding_out(self, data: Labelled, share: float, **options: Any) -> StackFit:
        """Stop early and calibrate on a share of the rows, which are then trained on too.

        Where that would be only a few groups or moments, their loss is too noisy to stop on and
        ends the fit too soon. Then single rows choose the rounds, and folds of groups the scale.
        """
        held_out = choose_held_out(data.splitter, share, self.seed)
        fit = self.fit(data, held_out, **options)
        if not has_few_units(data.splitter, share):
            return fit
        fit, chosen = self.rescale(fit, data), self.chosen or {}
        if len(fit.curve) != 1 or chosen.get("max_features") or len(data.y) > _MOST_ROWS_TO_RETRY:
            return fit
        # The features that separate known groups best may not carry over. Trees that draw a few
        # at random lean on all alike, which often does better on new groups; the folds decide.
        spread = replace(self, chosen={**chosen, "max_features": 4}, constants=_EVEN_HANDED)
        rival = spread.rescale(spread.fit(data, held_out, **options), data)
        return min(fit, rival, key=lambda each: each.curve[0, 1])

    def fit(
        self,
        data: Labelled,
        held_out: np.ndarray | None = None,
        validation: Validation | None = None,
        **options: Any,
    ) -> StackFit:
        """Stop early on the rows `held_out`, which join the training later, or on `validation`.

        With neither, there are exactly `n_estimators` rounds. `options` go to `boost`.
        """
        stage, inputs = self.prepare(data, NO_ROWS if held_out is None else held_out)
        y, weights = data.y, data.weights
        if validation:
            X_val, y_val, weights_val = validation
            held_out, y = np.arange(len(y), len(y) + len(y_val)), np.append(y, y_val)
            weights = np.append(weights / weights.mean(), weights_val / weights_val.mean())
            inputs = _below(inputs, stage.transform(X_val) if stage else TreeInputs(X_val, None))
        fit = fit_forest(
            inputs.X,
            y,
            weights,
            n_classes=data.n_classes,
            held_out=held_out,
            trains_on_held_out=validation is None,
            offsets=inputs.offsets,
            threads=self.threads,
            **self.boosting_options(stage),
            **options,
        )
        if fit.trial is None or validation:
            return StackFit.of(stage, fit, 1.0)
        found = StackFit.of(
            stage, fit, trial_factor(fit.trial, fit.forest, inputs, fit.held_out.rows)
        )
        if stage is None or self.earlier:
            return found
        found = found._replace(out_of_fold=self._out_of_fold(found.held_out, data, inputs.offsets))
        return found.without(hidden_rows(len(y), self.seed)) if len(stage.decisive) else found

    def prepare(self, data: Labelled, held_out: np.ndarray) -> tuple[FirstStage | None, TreeInputs]:
        """Return the stage, if there is to be one, and what the trees may see of these rows."""
        if not self.has_stage:
            return None, TreeInputs(data.X, None)
        plan = FoldPlan.of(data.splitter, held_out, True, self.seed)
        if isinstance(self.earlier, Stack):
            return self.earlier.stage, honest_inputs(self.earlier.stage, data, plan, self.threads)
        return fit_stage(data, self.layout, plan, self._smooth_loss, self.threads)

    def boosting_options(self, stage: FirstStage | None) -> dict[str, Any]:
        """Return the arguments of `boost` that do not depend on where the rows are."""
        given = {name: value for name, value in (self.chosen or {}).items() if value is not None}
        return {
            "n_levels": stage.tree_levels if stage else self.layout.n_levels,
            "loss": self.loss,
            "temperature": self.temperature,
            "chosen": (stage.tree_defaults if stage else {}) | given,
            "constants": self.constants,
            "earlier": self.earlier and forest_of(self.earlier),
            "seed": self.seed,
        }

    def rescale(self, fit: StackFit, data: Labelled) -> StackFit:
        """Calibrate a fit on the out-of-fold scores of models with as many rounds."""
        splits, n_rounds = data.splitter.splits(_GROUP_FOLDS, self.seed), fit.model.n_rounds
        if not splits:
            return fit
        alike = replace(self, chosen={**(self.chosen or {}), "n_estimators": n_rounds})
        scores = np.concatenate(
            [
                alike.fit(data.take(train)).model.scores(data.X[held_out], self.threads)
                for train, held_out in splits
            ]
        )
        rows = np.concatenate([split.held_out for split in splits])
        y, weights = data.y[rows], data.weights[rows] / data.weights[rows].sum()
        scale = best_scale(self._smooth_loss, scores, y, weights, spread=1.0)
        factor = scale.factor if self.loss.is_smooth else 1.0
        model = with_forest(fit.model, replace(forest_of(fit.model), scale=factor))
        curve = np.array([[n_rounds, scale.log_loss]])
        return StackFit(model, fit.settings, curve, HeldOut(rows, y, weights, factor * scores))

    def _out_of_fold(
        self, held_out: HeldOut, data: Labelled, offsets: np.ndarray | None
    ) -> HeldOut | None:
        """Return the stage's scores of all rows, if the trees add little to them."""
        if offsets is None or data.splitter.times is not None:
            return None
        rows, y, weights, scores = held_out
        before, after = (
            weights @ log_losses(self._smooth_loss, s, y) for s in (offsets[rows], scores)
        )
        if not before < _LITTLE_BETTER * after:
            return None
        factor = np.float64(matching_scale(offsets, scores))
        rows = np.arange(0, len(offsets), offsets.size // _MOST_SCORES + 1)
        return HeldOut(rows, data.y[rows], data.weights[rows], factor * offsets[rows])

    @property
    def _smooth_loss(self) -> Loss:
        return self.loss if self.loss.is_smooth else self.loss.smoothed(self.temperature)


def has_few_units(splitter: Splitter, share: float) -> bool:
    """Tell whether that share of the groups or moments would be too few to judge a model by."""
    if splitter.groups is None and splitter.times is None:
        return False
    n_rows, n_units = len(splitter.y), splitter.n_units
    fewest = _FEWEST_GROUPS if splitter.times is None else _FEWEST_MOMENTS
    return share * n_units < fewest and n_units < n_rows


def choose_held_out(splitter: Splitter, share: float, seed: int) -> np.ndarray:
    """Return the rows that choose the number of rounds."""
    if has_few_units(splitter, share):
        splitter = replace(splitter, groups=None, times=None)
    return splitter.hold_out(share, seed)


def _below(first: TreeInputs, second: TreeInputs) -> TreeInputs:
    parts = [first.X, second.X]
    X = (
        sp.vstack(list(map(sp.csr_array, parts)))
        if any(map(sp.issparse, parts))
        else np.vstack(parts)
    )
    if first.offsets is None or second.offsets is None:
        return TreeInputs(X, None)
    return TreeInputs(X, np.vstack([first.offsets, second.offsets]))
