"""Values that would swamp a feature: sentinels such as -9999, slips of the pen and long tails.

Distances are measured from the median of a feature's distinct values, so that neither a common
sentinel nor a mass of zeros can pass for the bulk.
"""

from dataclasses import replace

import numpy as np

from polymargin.features.design import NO_LIMIT, Design, dense
from polymargin.linear.preparation.sums import SAMPLED_ROWS, Ask, RowPart, total

# An outlier is so many times as far out as any value of the bulk. Among a few distinct values,
# wide gaps are nothing unusual.
_GAP, _EVIDENT_GAP, _GAP_AMONG_FEW = 3.0, 20.0, 200.0
_OUTLYING_SHARE = 0.05  # of the distinct values, at most
_TAIL = 5.0  # winsorise at so many times the distance that holds 90% of the distinct values
_MOST_FEATURES = 2048
_PRIOR_ROWS = 5
_LEEWAY, _FAR = 0.1, 30.0  # in units of the range


def find_limits(
    ask: Ask, is_number: np.ndarray, row_weight: float, only_evident: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a `Design`'s limits and substitutes, or None if no training value needs any."""
    samples = ask(RowPart.sample)
    rows = np.unique(np.concatenate([s.keys for s in samples]), return_index=True)[1][:SAMPLED_ROWS]
    features = np.flatnonzero(is_number)
    if len(features) > _MOST_FEATURES:
        n_filled = np.sum([(s.X != 0).sum(axis=0) for s in samples], axis=0)[features]
        features = np.sort(features[np.argsort(-n_filled, kind="stable")[:_MOST_FEATURES]])
    X = np.vstack([dense(s.X[:, features]) for s in samples], dtype=np.float64)[rows]
    y = np.concatenate([s.y for s in samples])[rows]

    centres, radii, reaches, has_tail = _extents(X, only_evident)
    sides = np.array([[-1.0], [1.0]])
    limits = np.where(reaches > 0, centres + sides * reaches, sides * NO_LIMIT)
    beyond = total(ask, RowPart.weights_beyond, features, limits) / row_weight
    is_passed = beyond.any(axis=1)
    if not is_passed.any():
        return None
    substitutes, class_weights = limits.copy(), total(ask, RowPart.class_weights)
    for side, f in zip(*np.nonzero(is_passed & ~has_tail), strict=True):
        bulk = np.abs(X[:, f] - centres[f]) <= radii[f]
        likeliest = _likeliest_value(X[bulk, f], y[bulk], beyond[side, :, f], class_weights)
        substitutes[side, f] = np.clip(likeliest, *(centres[f] + 2 * radii[f] * sides[:, 0]))
    result = np.zeros((2, 2, len(is_number)))
    result[0] = sides * NO_LIMIT
    result[:, :, features] = np.where(is_passed, [limits, substitutes], result[:, :, features])
    return result[0], result[1]


def kept_in_range(design: Design, ask: Ask, is_clipped: np.ndarray) -> Design:
    """Clip new values of these regressors a little beyond training's, where no limit holds yet.

    Out there a coefficient is a guess, and in a kernel one such value would drown all the others.
    A value that is very far out is no measurement but a new sentinel, and counts as missing.
    """
    firsts, sides = design.starts[:-1], np.array([[-1.0], [1.0]])
    if not is_clipped.any():
        return design
    extremes = np.vstack(ask(RowPart.extremes))[:, firsts].astype(np.float64)
    ends = np.array([extremes.min(axis=0), extremes.max(axis=0)])
    limits, far_limits = (
        np.where(is_clipped[firsts], ends + sides * reach * (ends[1] - ends[0]), sides * NO_LIMIT)
        for reach in (_LEEWAY, _FAR)
    )
    substitutes = limits
    if design.limits is not None and design.substitutes is not None:
        is_set = np.abs(design.limits) < NO_LIMIT
        limits = np.where(is_set, design.limits, limits)
        substitutes = np.where(is_set, design.substitutes, substitutes)
        far_limits = np.where(is_set, sides * NO_LIMIT, far_limits)
    substitutes = np.where(abs(limits) < NO_LIMIT, substitutes, 0)
    return replace(design, limits=limits, substitutes=substitutes, far_limits=far_limits)


def _extents(X: np.ndarray, only_evident: bool) -> tuple[np.ndarray, ...]:
    """Return each feature's centre, the radii of its bulk and limits, and whether it has a tail."""
    values, each = np.sort(np.ascontiguousarray(X.T)), np.arange(X.shape[1])
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
    values.sort()
    counts = np.maximum(np.isfinite(values).sum(axis=1), 1)
    centres = values[each, (counts - 1) // 2]
    distances = np.sort(np.abs(values - centres[:, None]))
    gaps = (_EVIDENT_GAP if only_evident else _GAP) + _GAP_AMONG_FEW / counts**1.5

    # The bulk ends at the first gap that has few enough values beyond it.
    n_outlying = np.minimum(np.maximum(2, _OUTLYING_SHARE * counts), counts / 2).astype(np.intp)
    ranks = np.minimum(
        (counts - 1 - n_outlying)[:, None] + np.arange(n_outlying.max() + 2), counts[:, None] - 1
    )
    outer = distances[each[:, None], ranks]
    is_last = (outer[:, 1:] / gaps[:, None] > outer[:, :-1]) & (outer[:, :-1] > 0)
    is_last[:, -1] = True
    radii = np.nan_to_num(outer[each, is_last.argmax(axis=1)])
    tails = _TAIL * distances[each, (0.9 * counts).astype(np.intp)]
    has_tail = (tails < radii) & (not only_evident)
    return centres, radii, np.where(has_tail, tails, gaps * radii), has_tail


def _likeliest_value(
    values: np.ndarray, y: np.ndarray, outliers: np.ndarray, class_weights: np.ndarray
) -> float:
    """Return the value at which a linear fit of the classes expects those of the `outliers`.

    If their classes are much like any others, that is the mean: they count as missing.
    """
    shares, count, mean = class_weights / class_weights.sum(), outliers.sum(), values.mean()
    surplus = outliers - count * shares
    chi_square = surplus**2 @ (1 / np.maximum(count * shares, 1e-300))
    belief = max(1 - 3 * (len(shares) - 1) / max(chi_square, 1e-300), 0) / (count + _PRIOR_ROWS)
    sums, sizes = (np.bincount(y, terms, len(shares)) for terms in (values - mean, None))
    shifts = sums / np.maximum(sizes, 1)
    return mean + belief * values.var() * (surplus @ shifts) / max(shares @ shifts**2, 1e-300)
