"""Telling features that bear on the class from noise, by chi-square statistics.

A feature's *signal* is by how much its statistic exceeds that of noise, as a multiple of it, after
soft thresholding. The levels of a category are judged together.
"""

import numpy as np
from scipy.special import chdtri

from polymargin.linear.preparation.standardizing import Regressors
from polymargin.linear.preparation.sums import RowPart, total

CLEAR_SIGNAL = 10.0
_LEAST_FEATURES = 6
_EVIDENT = 4.0  # about three standard errors of a median


class Relevance:
    """Judges the regressors that vary, apart from those of blocks."""

    def __init__(self, regressors: Regressors) -> None:
        self._regressors, design = regressors, regressors.design
        is_judged = regressors.varies.copy()
        for block in regressors.blocks:
            is_judged[block] = False
        self.judged = judged = np.flatnonzero(is_judged)
        features = np.searchsorted(design.starts, judged, side="right")
        self._feature_of = np.unique(features, return_inverse=True)[1]
        # With these shares, the indicators' statistics add up to Pearson's.
        self._shares = 1 - np.where(design.is_indicator, regressors.means, 0)[judged]
        self._n_contrasts = max(int(np.count_nonzero(regressors.class_weights)) - 1, 1)

    def of_means(self, power: int = 1) -> np.ndarray:
        """Return the analysis-of-variance statistic of each regressor, or of its square."""
        regressors, judged = self._regressors, self.judged
        totals, variances = regressors.class_weights, regressors.variances[judged]
        sums = total(regressors.ask, RowPart.class_sums, judged, regressors.means[judged], power)
        present = totals > 0
        means = sums[present] / totals[present, None] / variances ** (power / 2)
        squares = regressors.class_counts[1, present] + 1e-300
        sizes = (totals[present] / totals.sum()) ** 2 / squares  # Kish's effective sample size
        statistics = sizes @ (means - sizes @ means / sizes.sum()) ** 2
        return statistics if power == 1 else statistics / (regressors.kurtoses[judged] - 1 + 1e-9)

    def signals(self, statistics: np.ndarray) -> np.ndarray:
        """Return the signal of each judged regressor's feature."""
        sums, freedom = self._by_feature(statistics)
        # About the largest statistic that so many noise features would show.
        surprise = np.log(len(sums) + _LEAST_FEATURES) / freedom
        excess = sums / freedom - 1 - 2 * np.sqrt(surprise) - surprise / 2
        return np.maximum(excess, 0)[self._feature_of]

    def shared_signal(self, statistics: np.ndarray) -> np.ndarray:
        """Return the signal that even the weaker features show as a group; little for levels."""
        sums, freedom = self._by_feature(statistics)
        ratios = np.sort(sums / chdtri(freedom, 0.75))
        shared = float(np.clip(ratios[(len(ratios) - 1) // 4] - 2, 0, CLEAR_SIGNAL))
        n_levels = np.bincount(self._feature_of)[self._feature_of]
        return shared / np.square(np.maximum(n_levels - 1, 1))

    def faint_signals(self, statistics: np.ndarray) -> np.ndarray:
        """Return signals for features that are each too faint to tell from noise, but not together.

        Each gets the median feature's, as far as its own statistic is within a deviation of that.
        """
        sums, freedom = self._by_feature(statistics)
        excess, deviations = sums / freedom - 1, np.sqrt(2 / freedom)
        above_noise = (sums - chdtri(freedom, 0.5)) / freedom / deviations
        typical = float(np.median(excess))
        is_evident = np.median(above_noise) * np.sqrt(len(sums)) > _EVIDENT
        if not (is_evident and 0 < typical < CLEAR_SIGNAL and len(sums) >= _LEAST_FEATURES):
            return np.zeros(len(self.judged))
        return np.clip(excess + deviations, 0, typical)[self._feature_of]

    def feature_means(self, values: np.ndarray) -> np.ndarray:
        """Replace each judged regressor's value by the mean over its feature."""
        feature_of = self._feature_of
        return (np.bincount(feature_of, values) / np.bincount(feature_of))[feature_of]

    def _by_feature(self, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's statistic and degrees of freedom."""
        sums = np.bincount(self._feature_of, self._shares * statistics)
        return sums, self._n_contrasts * np.bincount(self._feature_of, self._shares)
