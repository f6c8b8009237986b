"""Fitting the first stage, so that no row's label reaches its own features."""

from dataclasses import replace

import numpy as np

from polymargin.losses import Loss
from polymargin.stacking.ascent import Problem
from polymargin.stacking.cross_fitting import (
    CrossFit,
    FoldPlan,
    cross_fit,
    scorable_rows,
    with_counting_machines,
)
from polymargin.stacking.inputs import (
    Inputs,
    LevelInputs,
    NgramInputs,
    StageRows,
    VectorInputs,
    places_of,
    sources_of,
)
from polymargin.stacking.labelled import FeatureBlocks, Labelled
from polymargin.stacking.levels import hide_levels, plan_levels
from polymargin.stacking.mixing import fit_mixture, thinned
from polymargin.stacking.stage import FirstStage, Machine, TreeInputs
from polymargin.validation import best_scale

_MOST_COEFFICIENTS = 2**25  # of one machine
_C = {NgramInputs: 4.0, VectorInputs: 2.0, LevelInputs: 0.4}
_MOST_SCORE_FEATURES = 100  # with more classes, a text's scores only start the trees
# Trees often find the same signal in other columns, with less noise, but cannot take noise away.
_TRUST_IN_LEVELS = 0.7


def fit_stage(
    data: Labelled, layout: FeatureBlocks, plan: FoldPlan, loss: Loss, threads: int
) -> tuple[FirstStage, TreeInputs]:
    """Return the stage for new rows, and what the trees may see of these.

    The starting scores are calibrated for `loss`, which must be smooth.
    """
    is_dense = np.ones(len(layout.n_levels), bool)
    for block in layout.texts:
        is_dense[block] = False
    dense = np.flatnonzero(is_dense)
    rows = StageRows.of(data.X, places_of(is_dense), len(dense))
    most = _MOST_COEFFICIENTS // data.n_classes
    passed, pooled, levels, decisive = plan_levels(
        rows, layout.n_levels, data.y, plan.training, most
    )
    shown = hide_levels(rows, pooled, decisive, plan.seed)
    readers: list[Inputs] = [
        *(NgramInputs(s.start, min(s.stop - s.start, most)) for s in layout.texts),
        *(VectorInputs.learn(rows, block) for block in layout.embeddings),
        *filter(None, [levels]),
    ]
    machines, scores = [], []
    for inputs in (inputs for inputs in readers if inputs.width):
        fit = _cross_fit(data, inputs, rows, shown, plan, None, threads)
        feeds_trees = isinstance(inputs, NgramInputs) and data.n_classes <= _MOST_SCORE_FEATURES
        coefficients = fit.W[:, : data.n_classes].astype(np.float16)
        means = np.zeros((len(sources_of(inputs)), data.n_classes), np.float32)
        machines.append(Machine(inputs, coefficients, 0.0, fit.C, fit.shares, feeds_trees, means))
        scores.append(fit.scores)
    stage = FirstStage(
        n_features=len(is_dense),
        dense=dense,
        n_levels=layout.n_levels[dense].astype(np.int64),
        passed=passed,
        pooled=pooled,
        decisive=decisive,
        machines=machines,
        intercept=np.zeros(data.n_classes, np.float32),
        gains=np.zeros(len(dense)),
        loss_left=0.0,
        seen=np.sort(data.splitter.keys[plan.final_rows if machines else []].astype(np.uint32)),
    )
    if machines:
        stage, scores = _mix(stage, scores, data, rows, plan, loss)
    return stage, stage.assemble(shown, scores, data.splitter.units)


def honest_inputs(stage: FirstStage, data: Labelled, plan: FoldPlan, threads: int) -> TreeInputs:
    """Prepare rows for more trees on a fitted stage. Those that it knows are cross-fitted again."""
    rows, is_seen = stage.read(data.X), np.isin(data.splitter.keys.astype(np.uint32), stage.seen)
    if not is_seen.any():
        return stage.transform(data.X)
    shown = hide_levels(rows, stage.pooled, stage.decisive, plan.seed)
    scores = [machine.scores(shown) for machine in stage.machines]
    for machine, own in zip(stage.machines, scores, strict=True):
        fit = _cross_fit(data, machine.inputs, rows, shown, plan, machine, threads)
        own[is_seen] = fit.scores[is_seen]
    return stage.assemble(shown, scores, data.splitter.units)


def _cross_fit(
    data: Labelled,
    inputs: Inputs,
    rows: StageRows,
    shown: StageRows,
    plan: FoldPlan,
    like: Machine | None,
    threads: int,
) -> CrossFit:
    """Cross-fit with the settings of an earlier machine, or else find them."""
    weights = data.weights / data.weights[plan.training].mean()
    problem = Problem(inputs.matrix(rows), inputs.width, data.y, weights, data.n_classes)
    C = like.C if like else _C[type(inputs)]
    if isinstance(inputs, LevelInputs):  # their scales follow the evidence, so C needs no search
        return cross_fit(problem, plan, C, False, threads, inputs.matrix(shown))
    fit = cross_fit(problem, plan, C, like is None, threads)
    if isinstance(inputs, NgramInputs):
        return with_counting_machines(fit, problem, plan, like.shares if like else None, threads)
    return fit


def _mix(
    stage: FirstStage,
    scores: list[np.ndarray],
    data: Labelled,
    rows: StageRows,
    plan: FoldPlan,
    loss: Loss,
) -> tuple[FirstStage, list[np.ndarray]]:
    """Weigh the machines on their out-of-fold scores, and drop those that add nothing."""
    scored = scorable_rows(plan.folds, data.y)
    weights = data.weights / data.weights.mean()
    mixture = fit_mixture(scores, data.y, weights, scored)
    scale, sample = loss.surrogate.scale, thinned(scored, 4 * data.n_classes)
    if len(sample):
        logits = mixture.intercept + np.tensordot(mixture.factors, [s[sample] for s in scores], 1)
        scale *= best_scale(loss, scale * logits, data.y[sample], weights[sample], spread=1).factor
    machines, kept, spreads = [], np.flatnonzero(mixture.factors), np.zeros(len(stage.dense))
    sample = thinned(plan.training, 4 * data.n_classes)
    some = StageRows(rows.X[sample], rows.dense[sample], rows.places)
    for k in kept:
        machine, factor = stage.machines[k], float(scale * mixture.factors[k])
        factor *= _TRUST_IN_LEVELS if isinstance(machine.inputs, LevelInputs) else 1
        terms = machine.terms(some)
        machines.append(replace(machine, factor=factor, mean_terms=terms.mean(axis=0)))
        owners = stage.dense.searchsorted(machine.sources, side="right") - 1
        spreads[owners] += factor**2 * terms.var(axis=0).sum(axis=1)
    # The columns share the gain by the variance of their terms.
    gains = max(mixture.gain, 0) * len(data.y) * spreads / (spreads.sum() or 1)
    intercept = (scale * mixture.intercept).astype(np.float32)
    stage = replace(
        stage,
        machines=machines,
        intercept=intercept,
        gains=gains,
        loss_left=mixture.log_loss * len(data.y),
    )
    return stage, [scores[k] for k in kept]
