"""What a kernel machine is told, and what follows from that and the features alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polymargin.features.design import Scaling
from polymargin.kernel.functions import Kernel
from polymargin.linear.preparation.relevance import Relevance
from polymargin.linear.preparation.standardizing import Regressors, Standardize
from polymargin.linear.solver import Solution

_TOL, _TUNED_TOL = 1e-3, 2e-2  # pilots find C only roughly, and so the objective too
_HALF_SIGNAL = 2.0  # at which a feature has half of its full say in a distance
_NOISE_SHARE, _MOST_NOISE_SAY = 0.08, 0.1  # of all the damped features, and of each


@dataclass(frozen=True)
class KernelSettings:
    """The parameters of `KernelMarginClassifier`, with its own defaults."""

    C: float | None = None
    function: str | Callable[[Any, Any], Any] = "rbf"
    gamma: float | str | None = None
    degree: int = 3
    coef0: float = 0.0
    max_rank: int | None = None
    standardize: Standardize = "robust"
    damps_noise: bool | None = None  # by default the pilots decide, if there are any
    tol: float | None = None
    max_iter: int = 1000
    seed: int = 0
    report: Callable[[Solution], None] | None = None

    @property
    def tolerance(self) -> float:
        if self.tol is not None:
            return self.tol
        return _TUNED_TOL if self.C is None else _TOL

    def first_kernel(self, regressors: Regressors, scaling: Scaling) -> Kernel:
        """Return the kernel as it is before any pilot fit."""
        gamma = _first_gamma(self, regressors, scaling)
        return Kernel(self.function, gamma, int(self.degree), float(self.coef0))


def _first_gamma(settings: KernelSettings, regressors: Regressors, scaling: Scaling) -> float:
    gamma, width = settings.gamma, regressors.design.width
    if gamma == "auto" or settings.function not in ("rbf", "poly"):
        return 1 / width
    if not (gamma is None or isinstance(gamma, str)):
        return float(gamma)
    variance = (regressors.variances * regressors.varies / scaling.scales**2).sum()
    if settings.standardize != "robust" and (gamma == "scale" or settings.C is not None):
        # SVC takes the variance of all values together, so the features' means count too.
        means = regressors.means - (scaling.centres if settings.standardize else 0)
        variance += width * (means / scaling.scales).var()
    return float(1 / variance) if variance > 0 else 1.0


def damping_factors(regressors: Regressors) -> np.ndarray:
    """Return how much less each regressor should count in a distance, as noise or as a repeat."""
    relevance, factors = Relevance(regressors), np.ones(regressors.design.width)
    if not len(relevance.judged):
        return factors
    of_means = relevance.of_means()
    signals = np.maximum(relevance.signals(of_means), relevance.signals(relevance.of_means(2)))
    _, twins, counts = np.unique(
        of_means.astype(np.float32), return_inverse=True, return_counts=True
    )
    counts = np.where(regressors.design.is_indicator[relevance.judged], 1, counts[twins])
    shares = signals / (signals + _HALF_SIGNAL)
    # A feature may still matter together with others, so the damped ones keep a little say.
    variances = 3 / regressors.kurtoses[relevance.judged] / counts
    floor = min(
        _NOISE_SHARE * (shares @ variances + 1) / ((1 - shares) @ variances + 1e-9), _MOST_NOISE_SAY
    )
    factors[relevance.judged] = np.sqrt(counts / (shares + floor * (1 - shares)))
    return factors
