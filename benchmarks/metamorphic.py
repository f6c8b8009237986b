"""Harmless changes to a table must leave the model as good: python -m benchmarks.metamorphic.

Each change is made to seeded tables, and the model is compared with that of the unchanged table on
the same test rows. The test suite runs a quick form of this.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import polymargin

LEARNERS = {
    "boost": "MarginBoostClassifier",
    "linear": "LinearMarginClassifier",
    "kernel": "KernelMarginClassifier",
    "blend": "AutoMarginClassifier",
}
ALLOWED = 0.1  # of the error, or of the log-loss
_FLOORS = np.array([0.01, 0.03])  # so that a nearly perfect model is not held to a tenth of nothing
_N_TEST = 3000


class Case(NamedTuple):
    """The first `_N_TEST` rows are for testing. `weights` are those of the others."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None


def _noisy(rng: np.random.Generator, n: int) -> Case:
    X, slopes = rng.normal(size=(n, 6)), rng.normal(size=(6, 4))
    shade = rng.integers(5, size=n)
    logits = 1.5 * X @ slopes + rng.normal(size=(5, 4))[shade]
    return _case(X, shade, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


def _clusters(rng: np.random.Generator, n: int) -> Case:
    centres = 1.3 * rng.normal(size=(15, 8))
    cluster = rng.integers(15, size=n)
    return _case(centres[cluster] + rng.normal(size=(n, 8)), rng.integers(5, size=n), cluster % 5)


def _rules(rng: np.random.Generator, n: int) -> Case:
    X, shade = rng.random((n, 5)), rng.integers(5, size=n)
    y = np.where(X[:, 0] > 0.37, (X[:, 1] > 0.61) ^ (shade == 2), 2 + (X[:, 2] > X[:, 3]))
    return _case(X, shade, np.where(rng.random(n) < 0.05, rng.integers(4, size=n), y))


def _case(X: np.ndarray, shade: np.ndarray, y: np.ndarray) -> Case:
    return Case(pd.DataFrame(X).add_prefix("x").assign(shade=np.array(list("abcde"))[shade]), y)


TABLES = {"noisy": _noisy, "clusters": _clusters, "rules": _rules}

Change = Callable[[Case, np.random.Generator], Case]


def _adding(make: Callable[[pd.DataFrame, np.random.Generator], Any]) -> Change:
    def change(case: Case, rng: np.random.Generator) -> Case:
        added = pd.DataFrame(make(case.X, rng)).add_prefix("added ")
        return case._replace(X=pd.concat([added, case.X], axis=1))

    return change


def _levels(n_levels: int) -> Change:
    return _adding(lambda X, rng: np.char.add("k", rng.integers(n_levels, size=len(X)).astype(str)))


def _training_rows(choose: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Change:
    def change(case: Case, rng: np.random.Generator) -> Case:
        rows = np.append(np.arange(_N_TEST), _N_TEST + choose(case.y[_N_TEST:], rng))
        return Case(case.X.iloc[rows], case.y[rows])

    return change


def _weighing(draw: Callable[[int, np.random.Generator], np.ndarray]) -> Change:
    return lambda case, rng: case._replace(weights=draw(len(case.y) - _N_TEST, rng))


def _numbers(transform: Callable[[pd.DataFrame, np.random.Generator], Any]) -> Change:
    def change(case: Case, rng: np.random.Generator) -> Case:
        numbers = case.X.select_dtypes("number")
        return case._replace(X=case.X.assign(**transform(numbers.copy(), rng)))

    return change


def _planting(value: float, columns: slice) -> Change:
    def plant(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        X.iloc[_N_TEST + 7, columns] = value
        return X

    return _numbers(plant)


CHANGES: dict[str, Change] = {
    "a constant column": _adding(lambda X, rng: np.full(len(X), 2024)),
    "120 constant columns": _adding(lambda X, rng: np.ones((len(X), 120))),
    "600 columns of zeros": _adding(lambda X, rng: np.zeros((len(X), 600))),
    "an empty column": _adding(lambda X, rng: np.full(len(X), np.nan)),
    "a column three more times": _adding(lambda X, rng: np.tile(X[["x0"]], 3)),
    "every column twice": _adding(lambda X, rng: X),
    "three noise columns": _adding(lambda X, rng: rng.normal(size=(len(X), 3))),
    "a one-hot of 600 noise levels": _adding(
        lambda X, rng: rng.integers(600, size=(len(X), 1)) == np.arange(600)
    ),
    "30 noise levels": _levels(30),
    "35 noise levels": _levels(35),
    "1,000 noise levels": _levels(1000),
    "a text identifier": _adding(lambda X, rng: [f"r{k:x}" for k in rng.permutation(len(X))]),
    "a number identifier": _adding(lambda X, rng: 10**9 + rng.permutation(len(X))),
    "one-hot encoding": lambda case, rng: case._replace(X=pd.get_dummies(case.X)),
    "every row five times": _training_rows(lambda y, rng: np.tile(np.arange(len(y)), 5)),
    "a third of the rows twice": _training_rows(lambda y, rng: np.arange(len(y) * 4 // 3) % len(y)),
    "rows sorted by class": _training_rows(lambda y, rng: np.argsort(y, kind="stable")),
    "weights of 1,000": _weighing(lambda n, rng: np.full(n, 1000.0)),
    "weights of 0.001": _weighing(lambda n, rng: np.full(n, 0.001)),
    "uneven weights": _weighing(lambda n, rng: rng.uniform(0.7, 1.4, n)),
    "shifted columns": _numbers(lambda X, rng: X + 10.0 ** rng.integers(1, 7, X.shape[1])),
    "rescaled columns": _numbers(lambda X, rng: X * 10.0 ** rng.integers(-4, 7, X.shape[1])),
    "a cell of 999999": _planting(999_999, slice(0, 1)),
    "a row of -9999": _planting(-9999, slice(None)),
}
# The numbers of rows at which some default or method changes.
SWITCHES: dict[str, list[int]] = {
    "boost": [3000],
    "linear": [9600],
    "kernel": [600, 2500, 9000],
    "blend": [1690, 6750],
}


def _row_results(learner: str, case: Case) -> np.ndarray:
    """Return each test row's error and log-loss, of shape (2, rows)."""
    model = getattr(polymargin, LEARNERS[learner])()
    model.fit(case.X[_N_TEST:], case.y[_N_TEST:], sample_weight=case.weights)
    probabilities, y = model.predict_proba(case.X[:_N_TEST]), case.y[:_N_TEST]
    own = probabilities[np.arange(_N_TEST), np.searchsorted(model.classes_, y)]
    return np.array([model.classes_[probabilities.argmax(axis=1)] != y, -np.log(own)])


@cache
def _unchanged(learner: str, table: str, n_rows: int, seed: int) -> tuple[Case, np.ndarray]:
    case = TABLES[table](np.random.default_rng(seed), _N_TEST + n_rows)
    return case, _row_results(learner, case)


class Cost(NamedTuple):
    """The error and the log-loss, each before and after a change."""

    before: np.ndarray
    after: np.ndarray
    noise: np.ndarray  # two standard errors of the difference

    @property
    def excess(self) -> float:
        """The larger relative rise, beyond sampling noise."""
        rises = (self.after - self.before - self.noise) / np.maximum(self.before, _FLOORS)
        return float(rises.max())


def cost_of(change: Change, learner: str, table: str, n_rows: int, seeds: Sequence[int]) -> Cost:
    """Compare the models of a table with and without the change, pooled over the seeds."""
    cases, before = zip(*(_unchanged(learner, table, n_rows, seed) for seed in seeds), strict=True)
    rngs = (np.random.default_rng([seed, 1]) for seed in seeds)
    after = [_row_results(learner, change(*pair)) for pair in zip(cases, rngs, strict=True)]
    rises = np.hstack(after) - np.hstack(before)
    noise = 2 * rises.std(axis=1) / np.sqrt(rises.shape[1])
    return Cost(np.hstack(before).mean(axis=1), np.hstack(after).mean(axis=1), noise)


def crossing(n_rows: int) -> tuple[Change, int]:
    """Return a change that takes a table from just above `n_rows` to just below, and its size."""
    return _training_rows(lambda y, rng: np.arange(n_rows - 10)), n_rows + 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 4000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    n_costly = 0
    for learner in options.learners:
        trials = [(name, change, n) for name, change in CHANGES.items() for n in options.rows]
        trials += [("a few rows fewer", *crossing(n)) for n in SWITCHES[learner]]
        costs = {
            f"{name}, {table}, {n:,} rows": cost_of(change, learner, table, n, range(options.seeds))
            for name, change, n in trials
            for table in TABLES
        }
        costly = sum(cost.excess > ALLOWED for cost in costs.values())
        print(f"{learner}: {costly} of {len(costs)} trials cost over {ALLOWED:.0%}. The worst:")
        for name in sorted(costs, key=lambda name: -costs[name].excess)[: max(costly, 3)]:
            (error, loss), (new_error, new_loss), _ = costs[name]
            figures = f"error {error:.2%} to {new_error:.2%}, log-loss {loss:.3f} to {new_loss:.3f}"
            print(f"  {costs[name].excess:+.0%} {name}: {figures}", flush=True)
        n_costly += costly
    sys.exit(n_costly > 0)


if __name__ == "__main__":
    main()
