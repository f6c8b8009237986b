"""From features in any units to regressors that one penalty, or one distance, suits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from polymargin.features.design import Design, Scaling
from polymargin.linear.preparation.outliers import find_limits, kept_in_range
from polymargin.linear.preparation.sums import Ask, RowPart, total

Standardize: TypeAlias = bool | Literal["robust"]

_RARE_SHARE = 1 / 8  # of the rows, that store a rare regressor
_MANY_RARE = 1000  # so many rare regressors of like magnitude are words, or something like them
_LIKE_MAGNITUDE = 8.0
# A block with k values in a row gets the variance of k ** _BLOCK_WEIGHT plain numbers, as its
# regressors repeat each other.
_BLOCK_WEIGHT = 2 / 3


@dataclass(frozen=True)
class Layout:
    """What the features are: their numbers of levels, and the runs of them that share one unit."""

    n_levels: np.ndarray
    blocks: Sequence[slice] = ()


class Regressors:
    """Learns the design, has the parts of the rows expand it, and measures the result."""

    def __init__(self, ask: Ask, layout: Layout, standardize: Standardize) -> None:
        self.ask, self.layout, self.standardize = ask, layout, standardize
        self.class_weights = total(ask, RowPart.class_weights)
        self.design = self._learn_design()
        self.means, self.centres, self.filled = self._mean(RowPart.expand, self.design)
        if standardize == "robust":
            is_plain = np.ones(self.design.width, bool)
            for block in self.blocks:
                is_plain[block] = False
            self.design = kept_in_range(self.design, ask, is_plain & ~self.design.is_indicator)

    def scaling(self, centre: bool) -> Scaling:
        """Centre, if asked to, the regressors that are mostly stored; the others stay sparse."""
        centres = np.where(centre & (self.filled > 0.5), self.centres, 0.0)
        if not self.standardize:
            return Scaling(centres, np.ones(len(centres)))
        if self.standardize == "robust":
            scales = self.magnitudes / np.sqrt(3)  # the deviation, if the values are normal
        else:
            scales = np.where(self.varies & ~self.design.is_indicator, self.deviations, 1.0)
        for block in self.blocks:
            n_values = self.filled[block] @ self.varies[block]
            variance = self.variances[block].sum()
            scales[block] = np.sqrt(variance / n_values**_BLOCK_WEIGHT) if n_values else 1.0
        return Scaling(centres, scales)

    @cached_property
    def class_counts(self) -> np.ndarray:
        return total(self.ask, RowPart.class_counts, self.class_weights.sum())

    @property
    def observation_weight(self) -> float:
        """The mean weight of a row together with its copies."""
        return self.class_weights.sum() / self.class_counts[0].sum()

    @cached_property
    def variances(self) -> np.ndarray:
        return self._mean(RowPart.power_sums, self.means, np.ones(len(self.means)), 2)

    @cached_property
    def varies(self) -> np.ndarray:
        return np.sqrt(self.variances) > 1e-13 * np.abs(self.means)  # less than that is rounding

    @cached_property
    def deviations(self) -> np.ndarray:
        return np.where(self.varies, np.sqrt(self.variances), 1 + np.abs(self.means))

    @cached_property
    def kurtoses(self) -> np.ndarray:
        return np.maximum(self._mean(RowPart.power_sums, self.means, self.deviations, 4), 1.0)

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """How far from its mean a regressor is when it leaves it: sqrt(E d^4 / E d^2).

        Unlike the deviation, this does not blow up a rare level or a pixel that is seldom lit.
        """
        return self.deviations * np.sqrt(self.kurtoses)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The sets of regressors that share one unit, as the layout says or as they suggest."""
        starts = self.design.starts
        blocks = [np.arange(starts[run.start], starts[run.stop]) for run in self.layout.blocks]
        if self.standardize == "robust":
            is_alone = self.varies & ~self.design.is_indicator
            for block in blocks:
                is_alone[block] = False
            is_rare = is_alone & (self.filled < _RARE_SHARE)
            if is_rare.sum() >= _MANY_RARE:
                ratios = self.magnitudes / np.median(self.magnitudes[is_rare])
                is_like = np.abs(np.log(ratios)) < np.log(_LIKE_MAGNITUDE)
                blocks.append(np.flatnonzero(is_alone & is_like & (self.kurtoses > 3.5)))
        return blocks

    def _mean(self, *question: object) -> np.ndarray:
        return total(self.ask, *question) / self.class_weights.sum()

    def _learn_design(self) -> Design:
        n_levels = self.layout.n_levels.astype(np.int64)
        numbers, is_plain = Design(0 * n_levels, np.zeros(len(n_levels))), n_levels == 0
        for run in self.layout.blocks:
            is_plain[run] = False
        if self.standardize and is_plain.any():
            only_evident = self.standardize != "robust"
            if found := find_limits(self.ask, is_plain, self.observation_weight, only_evident):
                fills = np.clip(0.0, *found[0])  # any that the limits leave alone
                numbers = Design(numbers.n_levels, fills, *found)
        sums, gaps = self._mean(RowPart.present_sums, numbers)
        fills = sums / np.where(gaps < 1 - 1e-12, 1 - gaps, np.inf)
        if numbers.limits is not None:
            fills = np.clip(fills, *numbers.limits)
        return replace(numbers, n_levels=n_levels, fills=fills)
