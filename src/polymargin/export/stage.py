"""The first stage under the trees, as `FirstStage.transform` gives it."""

import numpy as np

from polymargin.export.graph import Value
from polymargin.stacking.inputs import LevelInputs, VectorInputs
from polymargin.stacking.pooling import PooledLevels
from polymargin.stacking.stage import FirstStage, Machine


def stage_outputs(stage: FirstStage, X: Value) -> tuple[Value, Value | None]:
    """Return the trees' features, and their starting scores if there are any."""
    parts, pooled = [X.columns(stage.passed)] if len(stage.passed) else [], stage.pooled
    if len(pooled.features):
        places = _places(pooled, X)
        for table in np.where(pooled.codes < 0, np.nan, pooled.codes), pooled.counts:
            parts.append(X.graph.op("Gather", table.astype(np.float32), places).cast(np.float64))
    features = X.graph.op("Concat", *parts, axis=1) if parts else X.columns([0]).filled(0.0) * 0.0
    offsets = None
    for machine in stage.machines:
        scores = _machine_scores(machine, X) * float(np.float32(machine.factor))
        offsets = scores + (offsets or stage.intercept.astype(np.float64))
    return features, offsets


def _places(levels: PooledLevels | LevelInputs, X: Value) -> Value:
    return (X.columns(levels.features) + 1.0).filled(0.0).cast(np.int64) + levels.starts[:-1]


def _machine_scores(machine: Machine, X: Value) -> Value:
    inputs, intercept = machine.inputs, machine.coefficients[-1].astype(np.float64)
    if isinstance(inputs, VectorInputs):
        values = ((X.columns(inputs.features) - inputs.means) * inputs.scales).filled(0.0)
        values = values.op("Clip", -inputs.limit, inputs.limit)
        return values @ machine.coefficients[:-1].astype(np.float64) + intercept
    if not isinstance(inputs, LevelInputs):
        raise ValueError("A model of free text cannot be exported.")
    table = machine.coefficients[:-1].astype(np.float32)
    table[0] = 0
    positions = X.graph.op("Gather", inputs.positions.astype(np.int64), _places(inputs, X))
    constant, scores = X.graph.constant(table), X.graph.constant(intercept)
    for k, scale in enumerate(inputs.scales.tolist()):
        scores += constant.op("Gather", positions.columns(k)).cast(np.float64) * scale
    return scores
