"""From a table's rows to the matrix that solvers see, and from their solution back to a model."""

import numpy as np

from polymargin.features import Matrix, Schema
from polymargin.features.design import Design, Scaling, in_faster_layout
from polymargin.linear.model import LinearModel
from polymargin.linear.rows import LocalRows


class LinearProblem:
    """Solvers see a column of ones for the intercept, then the centred and scaled design.

    Centring changes no solution, since the intercept is free, but it speeds every method.
    """

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray,
        schema: Schema,
        n_classes: int,
        fit_intercept: bool,
        standardize: bool,
        threads: int,
    ) -> None:
        self.n_intercepts = int(fit_intercept)
        self.design = Design.learn(X, weights, schema)
        columns = in_faster_layout(self.design.transform(X))
        scaled = standardize & ~self.design.is_indicator
        self.scaling = Scaling.learn(columns, weights, fit_intercept, scaled)
        matrix = self.scaling.apply(columns, self.n_intercepts)
        self.rows = LocalRows(matrix, y, weights, n_classes, threads)
        self.shape = matrix.shape[1], n_classes

    def model(self, W: np.ndarray) -> LinearModel:
        """Return the model, in the units of X, for a solver's W."""
        coefficients = W[self.n_intercepts :] / self.scaling.scales[:, None]
        intercept = W[: self.n_intercepts].sum(axis=0) - self.scaling.centres @ coefficients
        return LinearModel(self.design, coefficients, intercept - intercept.mean())

    def start_from(self, model: LinearModel) -> np.ndarray:
        """Undo `model`."""
        intercept = model.intercept + self.scaling.centres @ model.coefficients
        scaled = model.coefficients * self.scaling.scales[:, None]
        return np.vstack([intercept - intercept.mean(), scaled]) if self.n_intercepts else scaled
