"""A fitted linear machine."""

from dataclasses import dataclass

import numpy as np

from polymargin.features import Matrix
from polymargin.features.design import Design
from polymargin.linear.penalty import centred
from polymargin.storage import check_array, storable


@storable
@dataclass(frozen=True)
class LinearModel:
    """Scores are `design.transform(X) @ coefficients + intercept`, less each row's mean.

    Coefficients are in the units of X. Under an L1 penalty they need not sum to zero over the
    classes, as centring them would fill in the zeros.
    """

    design: Design
    coefficients: np.ndarray  # (design.width, m)
    intercept: np.ndarray  # (m,)

    def __post_init__(self) -> None:
        check_array(self.intercept, "intercept", np.float64, (None,))
        shape = self.design.width, self.n_classes
        check_array(self.coefficients, "coefficients", np.float64, shape)

    @property
    def n_features(self) -> int:
        return len(self.design.n_levels)

    @property
    def n_classes(self) -> int:
        return len(self.intercept)

    def scores(self, X: Matrix, threads: int) -> np.ndarray:
        return centred(self.design.transform(X) @ self.coefficients + self.intercept)
