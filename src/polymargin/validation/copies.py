"""Finding equal rows, and telling copies from rows that repeat by nature.

A copy is the same observation given again, so it must not be scored by a model that saw the
original. In a table of a few discrete features, different observations coincide all the time. New
rows will too, and there a held-out twin is a fair test.
"""

import numpy as np

from polymargin.features import Matrix
from polymargin.runtime.threads import slices

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_GLIMPSED_FEATURES = 8  # enough to tell most rows apart without reading the rest
_VALUES_AT_ONCE = 2**16
_SAMPLED_ROWS = 2000
_FEW_VALUES = 64
_BEYOND_CHANCE = 3.0  # lenient, as dependent features coincide more often than independent ones
_DISAGREEING = 0.1  # the share of repeats with another label that speaks against copying
_OFTEN = 10  # mean repeats of a row


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Mix the bits of 64-bit keys. Zero stays zero."""
    keys = (keys ^ (keys >> np.uint64(32))) * _GOLDEN
    return keys ^ (keys >> np.uint64(29))


def row_keys(X: Matrix) -> np.ndarray:
    """Hash each row, so that equal rows get equal keys, however they are stored."""
    n_features = X.shape[1]
    if n_features <= _GLIMPSED_FEATURES:
        return _hashes(X)
    keys = _hashes(X[:, :: -(-n_features // _GLIMPSED_FEATURES)])
    ordered = np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        undecided = np.flatnonzero(counts[places] > 1)
        for part in slices(len(undecided), _VALUES_AT_ONCE * X.shape[0] // (X.size + 1) + 1):
            keys[undecided[part]] = _hashes(X[undecided[part]])
    return keys


def _hashes(X: Matrix) -> np.ndarray:
    factors = scrambled(scrambled(np.arange(1, X.shape[1] + 1, dtype=np.uint64))) | np.uint64(1)
    if not isinstance(X, np.ndarray):
        sums = np.append(np.uint64(0), (_bits(X.data) * factors[X.indices]).cumsum())
        return np.diff(sums[X.indptr])
    parts = slices(len(X), _VALUES_AT_ONCE // X.shape[1] + 1)
    return np.concatenate([_bits(X[rows]) @ factors for rows in parts])


def _bits(values: np.ndarray) -> np.ndarray:
    values = np.add(values, 0.0, dtype=np.float64)  # which turns -0.0 into 0.0
    values[np.isnan(values)] = np.nan
    return scrambled(values.view(np.uint64))


def find_copies(X: Matrix, y: np.ndarray, keys: np.ndarray) -> np.ndarray | None:
    """Number the rows so that copies share a number, or return None if there are no copies."""
    counters = _counters(X)
    if 0 < len(counters) < X.shape[1]:  # a copy may have a row number of its own
        X = X[:, np.delete(np.arange(X.shape[1]), counters)]
        keys = row_keys(X)
    return _number_copies(X, y, keys)


def _counters(X: Matrix) -> list[int]:
    """List the features that number the rows, in any order and with few holes."""
    n_rows = X.shape[0]
    if not isinstance(X, np.ndarray) or n_rows <= _FEW_VALUES:
        return []
    some = np.sort(X[:: n_rows // _FEW_VALUES], axis=0)
    may_count = (some == np.floor(some)).all(axis=0) & (some[1:] > some[:-1]).all(axis=0)
    may_count &= some[-1] - some[0] < 10 * n_rows
    return [j for j in np.flatnonzero(may_count).tolist() if len(np.unique(X[:, j])) == n_rows]


def _number_copies(X: Matrix, y: np.ndarray, keys: np.ndarray) -> np.ndarray | None:
    ordered = np.sort(keys)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    _, firsts, numbers, counts = np.unique(keys, True, True, True)
    if len(counts) > _FEW_VALUES and (multiple := _common_multiple(counts)) > 1:
        return _copies_in_multiples(X, y, keys, numbers, multiple)
    # Equal rows with other labels suggest dependent features, which coincide far more often.
    disagree = (y != y[firsts][numbers]).sum() > _DISAGREEING * (len(y) - len(counts)) + 1
    if disagree and len(y) > _OFTEN * len(counts):
        return None
    by_chance = len(y) * (len(y) - 1) * _chance_of_equality(X, firsts)
    allowed = _BEYOND_CHANCE * by_chance * (1000 if disagree else 1)
    return numbers if counts @ (counts - 1.0) > allowed else None


def _common_multiple(counts: np.ndarray) -> int:
    """Return the largest number that divides nearly all counts."""
    sizes, n_sets = np.unique(counts, return_counts=True)
    usual = int(sizes[n_sets.argmax()])
    divisors = (k for k in range(usual, 0, -1) if usual % k == 0)
    return next(k for k in divisors if n_sets[sizes % k == 0].sum() > 0.9 * len(counts))


def _copies_in_multiples(
    X: Matrix, y: np.ndarray, keys: np.ndarray, numbers: np.ndarray, multiple: int
) -> np.ndarray:
    """Undo the repetition of a whole table, which may itself have copies or natural repeats."""
    order = np.lexsort((y, numbers))
    ranks = np.arange(len(y)) - np.searchsorted(numbers[order], numbers[order])
    is_original = ranks % multiple == 0
    originals = order[is_original]
    if _number_copies(X[originals], y[originals], keys[originals]) is not None:
        return numbers
    copies = np.empty(len(y), np.intp)
    copies[order] = is_original.cumsum() - 1
    return copies


def _chance_of_equality(X: Matrix, distinct_rows: np.ndarray) -> float:
    """Return the chance that two rows would be equal if the features were independent."""
    if not isinstance(X, np.ndarray):
        n_stored = np.bincount(X.indices, minlength=X.shape[1])
        is_common = n_stored > X.shape[0] / _FEW_VALUES
        # Two rows agree in a rare feature if both lack it.
        chance = np.prod((1 - n_stored[~is_common] / X.shape[0]) ** 2)
        X = X[:, is_common]
    else:
        chance = 1.0
    rng = np.random.default_rng(0)
    samples = (
        X[rng.permutation(rows)[:_SAMPLED_ROWS]] for rows in (np.arange(X.shape[0]), distinct_rows)
    )
    of_all, of_distinct = (
        rows if isinstance(rows, np.ndarray) else rows.toarray() for rows in samples
    )
    seen = set()
    for values, distinct in zip(of_all.T, of_distinct.T, strict=True):
        levels, counts = np.unique(values, return_counts=True)
        names_rows = X.shape[1] > 2 and len(levels) > 0.9 * len(distinct)
        if (len(levels) > _FEW_VALUES or names_rows) and (levels % 1 > 0).any():
            # Copies would make a measurement look discrete.
            counts = np.unique(distinct, return_counts=True)[1]
        if values.tobytes() not in seen:  # a repeated feature tells no rows apart
            seen.add(values.tobytes())
            chance *= counts @ (counts - 1.0) / max(counts.sum() * (counts.sum() - 1.0), 1)
        if chance < 1e-20:
            break
    return float(chance)
