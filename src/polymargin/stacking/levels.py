"""What becomes of each category of many levels."""

from typing import NamedTuple

import numpy as np

from polymargin.stacking.evidence import interacts, weigh_evidence
from polymargin.stacking.inputs import LevelInputs, StageRows
from polymargin.stacking.labelled import MANY_LEVELS
from polymargin.stacking.pooling import PooledLevels, coded_levels

_DECISIVE = 0.5  # a concentration at which most levels have a single class
_SOME_EVIDENCE = 1.0  # enough for the machine, in which many faint columns add up
_HIDDEN_SHARE = 0.25
_FEW_ROWS = 15_000  # up to here, pooling can take the codes from a column of a few hundred levels


class LevelPlan(NamedTuple):
    """A category of many levels that tells nothing, alone or with another feature, is nowhere."""

    passed: np.ndarray  # the features that the trees get as they are
    pooled: PooledLevels
    inputs: LevelInputs | None  # of a machine
    decisive: np.ndarray  # the features that nearly fix the label, and seldom have a new level


def plan_levels(
    rows: StageRows, n_levels: np.ndarray, y: np.ndarray, training: np.ndarray, most_inputs: int
) -> LevelPlan:
    """Judge the categories by the labels of the `training` rows."""
    passed, y = np.flatnonzero((rows.places >= 0) & (n_levels <= MANY_LEVELS)), y[training]
    counts, scales, pooled, decisive = {}, {}, {}, []
    for feature in np.flatnonzero(n_levels) if n_levels.max() > MANY_LEVELS else []:
        codes = rows.codes(feature)
        counts[feature] = np.bincount(codes, minlength=n_levels[feature] + 1)
        evidence = weigh_evidence(codes[training], y)
        if evidence.log_odds > _SOME_EVIDENCE:
            scales[feature] = evidence.variance**0.5
        if n_levels[feature] <= MANY_LEVELS:
            continue
        partners = (rows.take(other)[training] for other in passed)
        is_searched = not evidence.is_enough or (
            len(codes) <= _FEW_ROWS
            and counts[feature][coded_levels(counts[feature], False)].sum() < 0.75 * len(codes)
        )
        is_interacting = is_searched and interacts(codes[training], y, partners, evidence)
        if evidence.is_enough or is_interacting:
            pooled[feature] = is_interacting
        is_seldom_new = np.count_nonzero(counts[feature] == 1) < _HIDDEN_SHARE * len(codes)
        if evidence.is_enough and evidence.concentration <= _DECISIVE and is_seldom_new:
            decisive.append(feature)
    inputs = None
    if scales.keys() & pooled:
        # Categories of few levels join in, since what they explain would be noise to the others.
        tables = np.array(list(scales)), np.array([*scales.values()]), [counts[k] for k in scales]
        inputs = LevelInputs.learn(*tables, most_inputs)
    if len(decisive) == np.count_nonzero(rows.places >= 0):
        decisive = []  # there is nothing to fall back on
    pooled_levels = PooledLevels.learn(
        np.array([*pooled], np.int64), [counts[k] for k in pooled], [*pooled.values()]
    )
    return LevelPlan(passed, pooled_levels, inputs, np.array(decisive, np.int64))


def hidden_rows(n_rows: int, seed: int) -> np.ndarray:
    """Return a mask of the rows whose decisive levels the trees are not shown."""
    return np.random.default_rng([seed, n_rows]).random(n_rows) < _HIDDEN_SHARE


def hide_levels(
    rows: StageRows, pooled: PooledLevels, decisive: np.ndarray, seed: int
) -> StageRows:
    """Make some rows look as if their decisive levels were new.

    A subject's identifier or a product's code can answer every training row. The trees would then
    learn nothing from the other columns, and could only guess at a new subject.
    """
    if not len(decisive):
        return rows
    dense, hidden = rows.dense.copy(), hidden_rows(len(rows.dense), seed)
    for k in np.flatnonzero(np.isin(pooled.features, decisive)):
        # A new level is encoded as a gap, or after the last level if training had gaps.
        counts = pooled.counts[pooled.starts[k] : pooled.starts[k + 1]]
        dense[hidden, rows.places[pooled.features[k]]] = len(counts) - 2 if counts[0] else np.nan
    return rows._replace(dense=dense)
