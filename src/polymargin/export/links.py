"""The links of `polymargin.losses`, restated without loops that depend on the data."""

import math

import numpy as np

from polymargin.export.graph import Value, in_batches
from polymargin.losses import (
    Coherence,
    Constrained,
    Exponential,
    Logistic,
    Loss,
    Maximum,
    OwnMargin,
    Pairwise,
    SquaredHinge,
    Surrogate,
)


def probabilities(loss: Loss, scores: Value, n_classes: int) -> Value:
    """Apply the link of a smooth loss. A subclass may differ, so types must match exactly."""
    eta = loss.surrogate
    if type(loss) is Maximum and type(eta) is Coherence:
        shares = _maximum_link(eta, scores, n_classes)
    elif type(loss) is Pairwise:
        shares = in_batches(scores, n_classes**2, lambda g: _pairwise_link(eta, g, n_classes))
    elif type(loss) is Constrained:
        shares = _constrained_link(eta, scores, n_classes)
    elif type(loss) is OwnMargin:
        shares = (-_log_steepness(eta, scores)).op("Softmax")
    else:
        raise ValueError(f"The loss {loss!r} cannot be exported: its link is Python code.")
    return shares.op("Max", 1e-300)


def _log_steepness(eta: Surrogate, z: Value) -> Value:
    """Return log(-eta'(z)), up to a constant."""
    if type(eta) is Coherence:
        x = (z - float(eta.margin)) / float(eta.temperature)
        return -(x.op("Max", 0.0) + ((-x.op("Abs")).op("Exp") + 1.0).op("Log"))
    if type(eta) is Logistic:
        return _log_steepness(Coherence(temperature=1.0, margin=0.0), z)
    if type(eta) is Exponential:
        return -z
    if type(eta) is SquaredHinge:
        return (1.0 - z).op("Max", np.finfo(np.float64).tiny).op("Log")
    raise ValueError(f"A {type(eta).__name__} cannot be exported: its link is Python code.")


def _maximum_link(eta: Coherence, scores: Value, n_classes: int) -> Value:
    # With e = exp((g - max g) / T), P_j is proportional to e_j (the other e + exp(-u / T) e_j).
    # Everything is divided by the largest of exp(-u / T) and the rivals' e, lest it underflow.
    cold_margin = float(eta.margin / eta.temperature)
    is_top = scores.op("ArgMax", axis=1).op("Equal", np.arange(n_classes))
    gaps = (scores - scores.op("ReduceMax", [1])) / float(eta.temperature)
    exponents = is_top.op("Where", -cold_margin, gaps)
    terms = (exponents - exponents.op("ReduceMax", [1])).op("Exp")
    e = gaps.op("Exp")
    of_rivals = terms * (e.op("ReduceSum", [1]) + e * math.expm1(-cold_margin))
    return is_top.op("Where", terms.op("ReduceSum", [1]), of_rivals).normalised()


def _pairwise_link(eta: Surrogate, scores: Value, n_classes: int) -> Value:
    # The chain's jumps lead to the top class with a chance of 1 / m or more, from any state. So
    # 32 m of them forget the start, and repeated squaring takes that many in a few products.
    log_rates = _log_steepness(eta, scores.op("Unsqueeze", [2]) - scores.op("Unsqueeze", [1]))
    jumps = log_rates.op("Softmax")
    for _ in range(math.ceil(math.log2(32 * n_classes))):
        jumps = jumps @ jumps
    peaks = log_rates.op("ReduceMax", [2])
    log_outflow = peaks + (log_rates - peaks).op("Exp").op("ReduceSum", [2]).op("Log")
    stays = (-log_outflow.op("Squeeze", [2])).op("Softmax")
    return (jumps.columns(0) * stays).normalised()


def _constrained_link(eta: Surrogate, scores: Value, n_classes: int) -> Value:
    def largest(values: Value, count: int) -> Value:
        return values.graph.ops("TopK", 2, values, [count])[0]

    log_steepness = _log_steepness(eta, -scores)
    log_steepness -= largest(log_steepness, 2).columns([1])
    steepness = log_steepness.op("Max", -600.0).op("Min", 600.0).op("Exp")
    # The level at which the exact shares sum to one is the highest that any k leaders give.
    inverse_sums = (1.0 / largest(steepness, n_classes)).op("CumSum", 1)
    level = scores.graph.op("Div", np.arange(n_classes, dtype=float), inverse_sums)
    exact = 1.0 - level.op("ReduceMax", [1]) / steepness
    shared = (-exact.op("ReduceMin", [1])).op("Max", 0.0).op("Min", 1.0) * 0.5
    return (1.0 - shared) * exact.op("Max", 0.0) + shared * steepness.normalised()
