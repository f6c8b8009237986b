"""The contributions of each kind of fitted model, on encoded rows."""

import warnings

import numpy as np
import scipy.sparse as sp

from polymargin.blending.model import Blend, Member
from polymargin.boosting.forest import Forest
from polymargin.explanations.sampling import sampled_values
from polymargin.explanations.shapley import shapley_values
from polymargin.features import Matrix
from polymargin.features.design import Design
from polymargin.linear.model import LinearModel
from polymargin.linear.penalty import centred
from polymargin.runtime.blas import serial_blas
from polymargin.stacking.inputs import NgramInputs
from polymargin.stacking.model import Stack
from polymargin.stacking.stage import FirstStage, TreeInputs

Explainable = Forest | Stack | LinearModel | Blend


def model_contributions(
    model: Explainable, X: Matrix, columns: np.ndarray, background: Matrix | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the base and values of shape (rows, columns, classes). `columns` are by feature."""
    if isinstance(model, LinearModel):
        return _of_linear_model(model, X, columns, background)
    if background is not None:
        raise ValueError("Trees take no background: they are compared with their training rows.")
    if isinstance(model, Blend):
        base, values = _of_members(model, X, columns, threads)
        _warn_of_estimates(model)
    elif isinstance(model, Stack):
        features, players = model.stage.transform(X).X, columns[model.stage.sources]
        base, values = shapley_values(model.forest, features, players, columns[-1] + 1, threads)
    else:
        return shapley_values(model, X, columns, columns[-1] + 1, threads)
    if model.stage:
        _add_starts(model.stage, _start_factor(model), X, columns, base, values)
    return base - base.mean(), values


def _start_factor(model: Stack | Blend) -> float:
    return model.start_factor if isinstance(model, Blend) else model.forest.scale


def _warn_of_estimates(blend: Blend) -> None:
    if estimated := [k for k, member in enumerate(blend.members) if member.mixes_features]:
        names = ", ".join(blend.members[k].name for k in estimated)
        warnings.warn(
            f"Contributions are estimated by sampling for {names}: "
            f"{blend.weights[estimated].sum() / blend.weights.sum():.0%} of the blend's weight. "
            "They still add up to the scores exactly.",
            stacklevel=4,  # whoever called `contributions`
        )


@serial_blas()
def _of_members(
    blend: Blend, X: Matrix, columns: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Add up the members' contributions, without the scores that their trees start from."""
    features, owners = blend.inputs(X).X, columns[blend.stage.sources] if blend.stage else columns
    used, players = np.unique(owners, return_inverse=True)
    base = np.zeros(blend.n_classes)
    values = np.zeros((X.shape[0], columns[-1] + 1, blend.n_classes))
    for member, weight in zip(blend.members, blend.weights, strict=True):
        own_base, own = _of_member(member, features, players, blend.background, threads)
        base += weight * own_base
        values[:, used] += weight * own
    return base, values


def _of_member(
    member: Member, X: Matrix, players: np.ndarray, background: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(member.model, Forest) and not member.mixes_features:
        return shapley_values(member.model, X, players, players.max() + 1, threads)
    if isinstance(member.model, LinearModel) and not member.mixes_features:
        return _of_linear_model(member.model, X, players, None)
    return sampled_values(
        lambda rows: member.scores(TreeInputs(rows, None), 1), X, background, players, threads
    )


def _add_starts(
    stage: FirstStage,
    scale: float,
    X: Matrix,
    columns: np.ndarray,
    base: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add `scale` times the starting scores. Each term of a machine comes from one column."""
    rows = stage.read(X)
    for machine in stage.machines:
        terms = scale * machine.factor * (machine.terms(rows) - machine.mean_terms).astype(float)
        terms -= terms.mean(axis=2, keepdims=True)
        np.add.at(values.swapaxes(0, 1), columns[machine.sources], terms.swapaxes(0, 1))
        base += scale * machine.factor * (machine.mean_terms.sum(axis=0) + machine.coefficients[-1])
    base += scale * stage.intercept * bool(stage.machines)


def _of_linear_model(
    model: LinearModel, X: Matrix, columns: np.ndarray, background: Matrix | None
) -> tuple[np.ndarray, np.ndarray]:
    """A column contributes its terms of the score, less what they are at the reference."""
    design, coefficients = model.design, centred(model.coefficients)
    owners, n_columns = columns.repeat(np.diff(design.starts)), columns.max() + 1
    usual = np.zeros((n_columns, model.n_classes))
    np.add.at(usual, owners, _reference_means(design, background)[:, None] * coefficients)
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
    for machine in model.stage.machines if model.stage else []:
        if isinstance(machine.inputs, NgramInputs) and machine.inputs.start == start:
            coefficients[: machine.inputs.width] = machine.coefficients[:-1]
            coefficients *= _start_factor(model) * machine.factor
    return coefficients
