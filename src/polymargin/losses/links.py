"""Kernels for the links from scores to probabilities. Each works in place, row by row."""

import numpy as np

from polymargin.runtime.jit import kernel

_SMALLEST_PROBABILITY = 1e-300
_SMALLEST_RATE = 1e-140  # keeps the chain irreducible, and ratios of rates finite
_MAX_SWEEPS = 500


@kernel
def keep_positive_and_ordered(shares: np.ndarray, scores: np.ndarray) -> None:
    """Scale rows to sum to one, and undo what rounding does to zeros and to the top score."""
    for i in range(shares.shape[0]):
        total, top = 0.0, 0
        for j in range(shares.shape[1]):
            total += shares[i, j]
            if scores[i, j] > scores[i, top]:
                top = j
        scale = 1 / total
        highest = shares[i, top] * scale
        for j in range(shares.shape[1]):
            lower = min(max(shares[i, j] * scale, _SMALLEST_PROBABILITY), highest * (1 - 2.0**-52))
            shares[i, j] = highest if scores[i, j] == scores[i, top] else lower


@kernel
def stationary_distributions(rates: np.ndarray, shares: np.ndarray) -> None:
    """Solve the balance equations of the Markov chains with `rates[i, from, to]`.

    States come in rising order of score. Most flow goes upward, so Gauss-Seidel sweeps in that
    order converge in a few steps, and they only ever add positive terms.
    """
    n_states = shares.shape[1]
    outflow = np.empty(n_states)
    for i in range(shares.shape[0]):
        for state in range(n_states):
            rates[i, state, state] = 0.0
            leaving = _SMALLEST_RATE
            for target in range(n_states):
                leaving += rates[i, state, target]
            outflow[state] = leaving
            shares[i, state] = 1 / n_states
        for _ in range(_MAX_SWEEPS):
            total, change = 0.0, 0.0
            for state in range(n_states):
                inflow = 0.0
                for source in range(n_states):
                    inflow += shares[i, source] * rates[i, source, state]
                share = (inflow + _SMALLEST_RATE**2) / outflow[state]
                change = max(change, abs(share - shares[i, state]) / share)
                shares[i, state] = share
                total += share
            if change < 1e-12:
                break
            for state in range(n_states):
                shares[i, state] /= total


@kernel
def equalise_expected_slopes(steepness: np.ndarray) -> None:
    """Turn s_j = -eta'(-g_j) into the P at which (1 - P_j) s_j is the same for every class.

    For fitted scores that P often leaves the simplex. Classes that would be negative then drop out
    of the equation, and share, in proportion to s_j, a mass that grows with the violation.
    """
    n_classes = steepness.shape[1]
    for i in range(steepness.shape[0]):
        level, violation, n_kept = 0.0, 0.0, n_classes + 1
        while True:
            count, inverse_sum = 0, 0.0
            for j in range(n_classes):
                if steepness[i, j] >= level:
                    count += 1
                    inverse_sum += 1 / steepness[i, j]
            if count >= n_kept or count < 2:
                break
            level, n_kept = (count - 1) / inverse_sum, count
        total = 0.0
        for j in range(n_classes):
            total += steepness[i, j]
            violation = max(violation, level / steepness[i, j] - 1)
        shared = 0.5 * min(violation, 1.0)
        for j in range(n_classes):
            exact = max(1 - level / steepness[i, j], 0.0)
            steepness[i, j] = (1 - shared) * exact + shared * steepness[i, j] / total
