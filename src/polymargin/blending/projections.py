"""Linear combinations of the features: oblique cuts for trees, and a metric for a kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.features.design import Design, dense
from polymargin.linear.model import LinearModel
from polymargin.linear.preparation.standardizing import Layout, Regressors
from polymargin.linear.preparation.sums import RowPart
from polymargin.runtime.threads import slices
from polymargin.stacking.labelled import Labelled
from polymargin.storage import check_array, check_indices, storable

_MOST_REGRESSORS = 256
_N_COMPONENTS, _N_PAIRS = 16, (8, 32)
_TINY = 1e-9
_ROWS_PER_BLOCK = 2**14
_LEAST_GAIN = 0.01  # of the mean; a feature that no tree has used may still help beside others
_RIDGE = 0.05  # of the mean variance within classes


@storable
@dataclass(frozen=True)
class Projection:
    """`design.transform(X)[:, regressors] @ matrix + intercept`, alone or after the features."""

    design: Design
    regressors: np.ndarray
    matrix: np.ndarray
    intercept: np.ndarray
    keeps_features: bool

    def __post_init__(self) -> None:
        check_array(self.regressors, "regressors", np.int64, (None,))
        check_indices(self.regressors, "a regressor", self.design.width)
        check_array(self.intercept, "intercept", np.float64, (None,))
        check_array(self.matrix, "matrix", np.float64, (len(self.regressors), len(self.intercept)))

    @classmethod
    def of_scores(cls, model: LinearModel) -> Self:
        """Put a linear machine's scores after the features."""
        coefficients, every = model.coefficients, np.arange(model.design.width)
        return cls(model.design, every, coefficients, model.intercept, keeps_features=True)

    @property
    def n_levels(self) -> np.ndarray:
        """Of the features that `transform` gives."""
        kept = self.design.n_levels if self.keeps_features else np.empty(0, np.int64)
        return np.pad(kept, (0, len(self.intercept)))

    def transform(self, X: Matrix) -> Matrix:
        """Return the features that the member's model takes."""
        projected = np.empty((X.shape[0], len(self.intercept)))
        for rows in slices(len(projected), _ROWS_PER_BLOCK):  # spares copies of a large table
            regressors = self.design.transform(X[rows])[:, self.regressors]
            projected[rows] = regressors @ self.matrix + self.intercept
        if not self.keeps_features:
            return projected
        if isinstance(X, np.ndarray):
            return np.hstack([X, projected])
        return sp.hstack([X, sp.csr_array(projected)], format="csr")


class WeightedRegressors:
    """The regressors that matter most to some trees, scaled up by their features' gains."""

    def __init__(self, data: Labelled, layout: Layout, gains: np.ndarray) -> None:
        part = RowPart(data.X, data.y, data.weights, data.n_classes, data.splitter)
        regressors = Regressors(part.ask, layout, "robust")
        self._design, self._data = regressors.design, data
        features = np.repeat(np.arange(len(gains)), self._design.n_levels + 1)
        scales = regressors.scaling(centre=True).scales
        variances = regressors.variances * regressors.varies / scales**2
        gains = gains.clip(0) / (gains.clip(0).mean() or 1) + _LEAST_GAIN
        # The fourth root is the geometric mean of no weights and of variances in line with gains.
        factors = (gains / (np.bincount(features, variances) + 1e-9))[features] ** 0.25
        order = np.argsort(-variances * factors**2, kind="stable")
        self._kept = kept = np.sort(order[:_MOST_REGRESSORS])
        self._means, self._factors = regressors.means[kept], (factors / scales)[kept]
        self._rows = (dense(part.X[:, kept]) - self._means) * self._factors

    def components(self) -> Projection:
        """Put the leading principal components after the features."""
        axes = np.linalg.eigh(self._overall)[1]
        return self._projection(axes[:, : -_N_COMPONENTS - 1 : -1], keeps_features=True)

    def differences(self) -> Projection:
        """Put sums and differences of pairs after the features, where they cancel shared noise.

        A pair's chance grows with its weight, and with its correlation within the classes.
        """
        sizes = np.sqrt(self._overall.diagonal()) + _TINY
        spreads = np.sqrt(self._within_classes.diagonal().clip(0)) + _TINY
        first, second = np.triu_indices(len(sizes), 1)
        correlations = self._within_classes[first, second] / (spreads[first] * spreads[second])
        merits = np.log(sizes[first] * sizes[second] / (1.0001 - correlations**2))
        # Chance keeps a few columns that all move together from taking every place.
        merits += np.random.default_rng(0).gumbel(size=len(merits)) / 2
        pairs = np.argsort(-merits)[: np.clip(len(sizes), *_N_PAIRS)]
        units = np.diag(1 / spreads)
        axes = units[:, first[pairs]] - np.sign(correlations[pairs]) * units[:, second[pairs]]
        return self._projection(axes, keeps_features=True)

    def metric(self, whitening: float) -> Projection:
        """Shrink the directions in which a class varies within itself, fully at `whitening` 1.

        This is relevant component analysis (Bar-Hillel and others, 2003), with a ridge.
        """
        variances, axes = np.linalg.eigh(self._within_classes)
        variances = variances.clip(0) / (variances.mean() or 1) + _RIDGE
        matrix = axes / variances ** (whitening / 2)
        matrix /= np.sqrt((self._rows @ matrix).var(axis=0).sum()) or 1
        return self._projection(matrix, keeps_features=False)

    @cached_property
    def _overall(self) -> np.ndarray:
        """The covariance of the rows."""
        return self._covariance(self._rows)

    @cached_property
    def _within_classes(self) -> np.ndarray:
        """The covariance of the rows about the means of their classes."""
        y, weights = self._data.y, self._data.weights
        shares = sp.csr_array((weights / np.bincount(y, weights)[y], (y, np.arange(len(y)))))
        return self._covariance(self._rows - (shares @ self._rows)[y])

    def _covariance(self, centred: np.ndarray) -> np.ndarray:
        return (self._data.weights / self._data.weights.sum() * centred.T) @ centred

    def _projection(self, axes: np.ndarray, keeps_features: bool) -> Projection:
        matrix = self._factors[:, None] * axes
        return Projection(self._design, self._kept, matrix, -self._means @ matrix, keeps_features)
