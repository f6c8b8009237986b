"""Whether the levels of a category differ in their classes by more than chance.

Each level's class shares are taken to be drawn from a Dirichlet distribution around the table's.
Empirical Bayes chooses its concentration, and the evidence is the logarithm of the Bayes factor
against levels that are all alike. For noise and for identifiers it is about zero.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

_CONCENTRATIONS = 2.0 ** np.arange(-2, 13)[:, None]
_ENOUGH = 4.0
_MOST_ROWS, _MOST_PARTNERS = 50_000, 64  # in the search for interactions


class Evidence(NamedTuple):
    log_odds: float
    concentration: float
    variance: float  # about that of a level's effect on the logits, from 0 to 1

    @property
    def is_enough(self) -> bool:
        return self.log_odds > _ENOUGH


def weigh_evidence(codes: np.ndarray, y: np.ndarray) -> Evidence:
    """Judge level numbers from 0 against the labels."""
    shares = np.bincount(y) / max(len(y), 1)
    n_classes = len(shares)
    pairs, counts = np.unique(codes * n_classes + y, return_counts=True)
    # Levels of the same size give the same terms, and so do equal counts of a class.
    sizes, n_of_size = np.unique(np.bincount(codes), return_counts=True)
    kinds, n_of_kind = np.unique(counts * n_classes + pairs % n_classes, return_counts=True)
    counts, expected = kinds // n_classes, shares[kinds % n_classes]
    prior_counts = _CONCENTRATIONS * expected
    of_counts = gammaln(prior_counts + counts) - gammaln(prior_counts) - counts * np.log(expected)
    of_sizes = gammaln(_CONCENTRATIONS + sizes) - gammaln(_CONCENTRATIONS)
    log_odds = of_counts @ n_of_kind - of_sizes @ n_of_size
    best = log_odds.argmax()
    concentration = _CONCENTRATIONS[best, 0]
    return Evidence(float(log_odds[best]), concentration, n_classes / (n_classes + concentration))


def interacts(
    codes: np.ndarray, y: np.ndarray, partners: Iterable[np.ndarray], alone: Evidence
) -> bool:
    """Tell whether the levels differ far more within the halves of some feature than `alone`."""
    rows = slice(None, None, len(y) // _MOST_ROWS + 1)
    codes, y = codes[rows], y[rows]
    needed = 2 * (_ENOUGH + max(alone.log_odds, 0))  # more than enough, as many partners are tried
    for _, values in zip(range(_MOST_PARTNERS), partners, strict=False):
        known = np.sort(values[rows][~np.isnan(values[rows])])
        if len(known) and known[0] < known[-1]:
            middle = known[len(known) // 2]
            is_low = values[rows] < middle if middle > known[0] else values[rows] <= middle
            halves = (weigh_evidence(codes[half], y[half]) for half in (is_low, ~is_low))
            if sum(half.log_odds for half in halves) > needed:
                return True
    return False
