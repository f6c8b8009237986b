"""The contributions of each kind of fitted model, on encoded rows."""

import numpy as np
import scipy.sparse as sp

from polymargin.boosting.forest import Forest
from polymargin.explanations.shapley import shapley_values
from polymargin.features import Matrix
from polymargin.features.design import Design
from polymargin.linear.model import LinearModel
from polymargin.linear.penalty import centred
from polymargin.stacking.inputs import NgramInputs
from polymargin.stacking.model import Stack

Explainable = Forest | Stack | LinearModel


def model_contributions(
    model: Explainable, X: Matrix, columns: np.ndarray, background: Matrix | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the base and values of shape (rows, columns, classes). `columns` are by feature."""
    if isinstance(model, LinearModel):
        return _of_linear_model(model, X, columns, background)
    if background is not None:
        raise ValueError("Trees take no background: they are compared with their training rows.")
    if isinstance(model, Stack):
        return _of_stack(model, X, columns, threads)
    return shapley_values(model, X, columns, columns[-1] + 1, threads)


def _of_stack(
    model: Stack, X: Matrix, columns: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each of the trees' features comes from one column, and so does each term of a machine."""
    stage, scale, players = model.stage, model.forest.scale, columns[model.stage.sources]
    features, rows = stage.transform(X).X, stage.read(X)
    base, values = shapley_values(model.forest, features, players, columns[-1] + 1, threads)
    for machine in stage.machines:
        terms = scale * machine.factor * (machine.terms(rows) - machine.mean_terms).astype(float)
        terms -= terms.mean(axis=2, keepdims=True)
        np.add.at(values, (slice(None), columns[machine.sources]), terms)
        base += scale * machine.factor * (machine.mean_terms.sum(axis=0) + machine.coefficients[-1])
    base += scale * stage.intercept * bool(stage.machines)
    return base - base.mean(), values


def _of_linear_model(
    model: LinearModel, X: Matrix, columns: np.ndarray, background: Matrix | None
) -> tuple[np.ndarray, np.ndarray]:
    """A column contributes its terms of the score, less what they are at the reference."""
    design, coefficients = model.design, centred(model.coefficients)
    owners, n_columns = columns.repeat(np.diff(design.starts)), columns[-1] + 1
    usual = _reference_means(design, background)[:, None] * coefficients
    usual = np.add.reduceat(usual, owners.searchsorted(np.arange(n_columns)))
    cells = sp.coo_array(design.transform(X))
    places = cells.row.astype(np.int64) * n_columns + owners[cells.col], cells.col
    by_column = sp.csr_array((cells.data, places), (X.shape[0] * n_columns, design.width))
    values = (by_column @ coefficients).reshape(X.shape[0], n_columns, -1) - usual
    return centred(model.intercept[None])[0] + usual.sum(axis=0), values


def _reference_means(design: Design, background: Matrix | None) -> np.ndarray:
    """Return the mean of each of the design's columns, from which contributions are measured."""
    if background is not None:
        return design.transform(background).astype(np.float64).mean(axis=0)
    is_category = design.n_levels > 0
    per_feature = np.where(is_category, 1 / design.n_levels.clip(1), design.fills)
    means = per_feature.repeat(design.n_levels + 1)
    means[design.starts[1:][is_category] - 1] = 0  # the indicators of missing values
    return means


def ngram_coefficients(model: Explainable, start: int, width: int) -> np.ndarray:
    """Return what each n-gram of one text adds to the margin vector, for a value of one."""
    if isinstance(model, LinearModel):
        return model.coefficients[model.design.starts[start] :][:width]
    if isinstance(model, Forest):
        raise ValueError("Gentle and discrete boosting have no linear scores to split among words.")
    coefficients = np.zeros((width, model.n_classes), np.float32)
    for machine in model.stage.machines:
        if isinstance(machine.inputs, NgramInputs) and machine.inputs.start == start:
            coefficients[: machine.inputs.width] = machine.coefficients[:-1]
            coefficients *= model.forest.scale * machine.factor
    return coefficients
