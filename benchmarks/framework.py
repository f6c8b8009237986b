"""Compare losses, temperatures and algorithms, and print the tables of docs/framework.md.

python -m benchmarks.framework DATA_FOLDER
"""

import argparse
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from benchmarks import datasets
from polymargin import (
    DiscreteBoostClassifier,
    GentleBoostClassifier,
    LinearMarginClassifier,
    MarginBoostClassifier,
)
from polymargin.losses import LOSS_NAMES

SETS = ["vowel", "waveform", "segmentation", "optdigits", "pendigits", "satimage"]
# Added before a geometric mean, so that figures near zero do not dominate it.
ERROR_OFFSET, LOG_LOSS_OFFSET = 0.1, 0.005

LEARNERS = {
    "boosted": (MarginBoostClassifier, {}),
    "gentle": (GentleBoostClassifier, {"n_estimators": 200, "max_leaf_nodes": 8}),
    "discrete": (DiscreteBoostClassifier, {"n_estimators": 200, "max_leaf_nodes": 8}),
    "linear": (LinearMarginClassifier, {"standardize": True}),
}


class Run(NamedTuple):
    learner: str
    loss: str
    temperature: float = 1.0


TABLES = {
    "Losses in the default booster": {f"`{loss}`": Run("boosted", loss) for loss in LOSS_NAMES},
    "Temperatures of the C-loss in the default booster": {
        f"T = {T}": Run("boosted", "coherence", T) for T in (0.1, 0.3, 1, 3)
    },
    "Algorithms": {
        "`MarginBoostClassifier`": Run("boosted", "coherence"),
        "GentleBoost.C": Run("gentle", "coherence"),
        "LogitBoost": Run("gentle", "logit"),
        "GentleBoost of Zou et al.": Run("gentle", "exponential"),
        "AdaBoost.ML": Run("discrete", "logistic"),
        "linear, C-loss": Run("linear", "coherence"),
        "linear, logit": Run("linear", "logit"),
    },
}

load = cache(datasets.load)


@cache
def measure(run: Run, folder: Path) -> np.ndarray:
    """Return the test error in percent and the log-loss (NaN for a hinge), as (2, sets)."""
    kind, settings = LEARNERS[run.learner]
    results = np.full((2, len(SETS)), np.nan)
    for column, name in enumerate(SETS):
        X, y, X_test, y_test = load(name, folder)
        model = kind(run.loss, temperature=run.temperature, n_jobs=1, **settings).fit(X, y)
        results[0, column] = 100 * np.mean(model.predict(X_test) != y_test)
        if hasattr(model, "predict_proba"):
            of_true_class = model.predict_log_proba(X_test)[np.arange(len(y_test)), y_test]
            results[1, column] = -of_true_class.mean()
    return results


def cell(error: float, log_loss: float) -> str:
    return f"{error:.2f}" if np.isnan(log_loss) else f"{error:.2f} / {log_loss:.3f}"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME/train.parquet and NAME/test.parquet")
    folder = parser.parse_args().folder

    offsets = np.array([ERROR_OFFSET, LOG_LOSS_OFFSET])
    for title, runs in TABLES.items():
        rows = []
        for label, run in runs.items():
            results = measure(run, folder)
            means = gmean(results + offsets[:, None], axis=1) - offsets
            rows.append([label, *map(cell, *results), cell(*means)])
        print_table(title, ["", *SETS, "mean"], rows)

    rows = []
    for learner in ("boosted", "gentle", "linear"):
        coherence, logit = (measure(Run(learner, loss), folder) for loss in ("coherence", "logit"))
        no_better = [", ".join(np.compress(sets, SETS)) or "none" for sets in coherence >= logit]
        rows.append([learner, *no_better])
    title = "Sets on which the C-loss does not beat the logit loss"
    print_table(title, ["learner", "in error", "in log-loss"], rows)


if __name__ == "__main__":
    main()
