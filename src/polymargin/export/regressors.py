"""The models that take regressors one by one: kernel machines, and projections."""

import numpy as np

from polymargin.blending.projections import Projection
from polymargin.export.graph import Value, in_batches
from polymargin.features.design import Design, dense
from polymargin.kernel.functions import Kernel
from polymargin.kernel.model import KernelModel


def design_values(design: Design, X: Value) -> Value:
    """Replace numbers beyond their limits, then missing values. A missing level comes last."""
    if design.limits is not None and design.substitutes is not None:
        below, above = X.op("Less", design.limits[0]), X.op("Greater", design.limits[1])
        lowest, highest = design.substitutes
        if design.far_limits is not None:
            lowest = X.op("Less", design.far_limits[0]).op("Where", design.fills, lowest)
            highest = X.op("Greater", design.far_limits[1]).op("Where", design.fills, highest)
        X = below.op("Where", lowest, above.op("Where", highest, X))
    return X.filled(np.where(design.n_levels > 0, design.n_levels, design.fills))


def projected(projection: Projection, X: Value) -> Value:
    """Return what `Projection.transform` would."""

    def project(rows: Value) -> Value:
        regressors = _regressors(projection.design, projection.regressors, rows)
        return regressors @ projection.matrix + projection.intercept

    added = in_batches(X, projection.design.width, project)
    return X.op("Concat", added, axis=1) if projection.keeps_features else added


def kernel_scores(model: KernelModel, X: Value) -> Value:
    """Form the kernel matrix a few rows at a time."""
    if callable(model.kernel.function):
        raise ValueError("A kernel function of your own cannot be exported.")
    design, scaling, landmarks = model.design, model.scaling, dense(model.landmarks)

    def scores(rows: Value) -> Value:
        regressors = _regressors(design, np.arange(design.width), rows)
        scaled = (regressors - scaling.centres) / scaling.scales
        block = _kernel_values(model.kernel, scaled, landmarks.astype(np.float64))
        return (block @ model.coefficients + model.intercept).centred()

    return in_batches(X, design.width + len(landmarks), scores)


def _kernel_values(kernel: Kernel, rows: Value, landmarks: np.ndarray) -> Value:
    products, gamma = rows @ landmarks.T, float(kernel.gamma)
    if kernel.function == "rbf":
        squares = (rows * rows).op("ReduceSum", [1]) + np.square(landmarks).sum(axis=1)
        return ((products * 2.0 - squares) * gamma).op("Clip", -60.0, 0.0).op("Exp")
    if kernel.function == "poly":
        return (products * gamma + float(kernel.coef0)).op("Pow", float(kernel.degree))
    return products


def _regressors(design: Design, wanted: np.ndarray, X: Value) -> Value:
    """Return those columns of `design.transform`."""
    features = design.starts.searchsorted(wanted, side="right") - 1
    values = design_values(design, X).columns(features)
    if not design.n_levels[features].any():
        return values
    indicators = values.op("Equal", (wanted - design.starts[features]).astype(np.float64))
    return X.graph.op("Where", design.n_levels[features] > 0, indicators.cast(np.float64), values)
