"""Sets, abstention and the audit, beside MAPIE and cleanlab: python -m benchmarks.decisions DATA.

The peers wrap LightGBM at its defaults. Everything runs on one thread, timed in processor seconds.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict, train_test_split

import polymargin
from benchmarks.datasets import load
from polymargin.estimators.cross_validation import keep_folds, out_of_fold
from polymargin.validation import Splitter

SETS = ["satimage", "pendigits", "dna", "drybean", "covertype15k", "students_dropout"]
COVERAGES = 0.9, 0.95
FLIPPED = 0.03

booster = partial(polymargin.MarginBoostClassifier, n_jobs=1)
lightgbm = partial(LGBMClassifier, n_jobs=1, verbose=-1)


def show(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_header(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


def sample(folder: Path, name: str, most_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw from the training and test rows together, so that all are exchangeable."""
    split = load(name, folder)
    X, y = np.vstack([split.X_train, split.X_test]), np.append(split.y_train, split.y_test)
    rows = np.random.default_rng(seed).permutation(len(y))[:most_rows]
    return X[rows], y[rows]


def prediction_sets(X: Any, y: Any, X_new: Any) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Yield each method's sets at each coverage. All get the same labelled rows."""
    from mapie.classification import SplitConformalClassifier

    def sets(model: Any) -> list[np.ndarray]:
        return [model.predict_set(X_new, coverage) for coverage in COVERAGES]

    model = booster().fit(X, y)
    yield "after `fit`", sets(model)
    (fold,) = out_of_fold(booster(), X, y, Splitter.of(X, y).splits(5, seed=0)[:1])
    keep_folds(model, [fold], X, y)
    yield "after `train`", sets(model)
    yield "`conformalize`", sets(fold.estimator.conformalize(X[fold.rows], y[fold.rows]))
    peer = SplitConformalClassifier(lightgbm().fit(X[fold.train], y[fold.train]), COVERAGES, "lac")
    peer.conformalize(X[fold.rows], y[fold.rows])
    yield "MAPIE", list(np.moveaxis(peer.predict_set(X_new)[1], 2, 0))


def compare_sets(options: argparse.Namespace) -> None:
    columns = (f"{what} at {c:.0%}" for c in COVERAGES for what in ("coverage, %", "size"))
    show_header("set", "method", *columns)
    for name in options.sets:
        results = defaultdict(list)
        for seed in range(options.splits):
            rows = sample(options.data, name, options.rows, seed)
            X, X_new, y, y_new = train_test_split(*rows, test_size=0.3, shuffle=False)
            for method, sets in prediction_sets(X, y, X_new):
                labelled = np.arange(len(y_new)), y_new
                results[method].append([(s[labelled].mean(), s.sum(axis=1).mean()) for s in sets])
        for method, figures in results.items():
            means = np.mean(figures, axis=0)
            show(name, method, *(f"{100 * covered:.1f} | {size:.3f}" for covered, size in means))


def audit_by_polymargin(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    found = polymargin.audit(X, y, booster())
    return found.doubt, found.rows


def audit_by_cleanlab(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    probabilities = cross_val_predict(lightgbm(), X, y, cv=5, method="predict_proba")
    listed = np.flatnonzero(find_label_issues(y, probabilities, n_jobs=1))
    return -get_label_quality_scores(y, probabilities), listed


def compare_audits(options: argparse.Namespace) -> None:
    """Flip some labels to another class at random, and see how well each method ranks them."""
    methods = {"polymargin": audit_by_polymargin, "cleanlab": audit_by_cleanlab}
    for method in methods.values():  # compiles and imports
        method(*sample(options.data, options.sets[0], 500, seed=0))
    columns = "average precision", "flipped", "listed", "flipped and listed", "time, s"
    show_header("set", "method", *columns)
    for name in options.sets:
        results = defaultdict(list)
        for seed in range(options.flips):
            X, truth = sample(options.data, name, options.rows, seed)
            rng, n_classes = np.random.default_rng(seed + 1000), truth.max() + 1
            is_flipped = rng.random(len(truth)) < FLIPPED
            y = (truth + is_flipped * rng.integers(1, n_classes, len(truth))) % n_classes
            for label, method in methods.items():
                start = time.process_time()
                doubt, listed = method(X, y)
                seconds = time.process_time() - start
                counts = is_flipped.sum(), len(listed), is_flipped[listed].sum()
                results[label].append(
                    [average_precision_score(is_flipped, doubt), *counts, seconds]
                )
        for label, figures in results.items():
            precision, *counts, seconds = np.mean(figures, axis=0)
            show(name, label, f"{precision:.3f}", *map(round, counts), f"{seconds:.2f}")


def measure_abstention(options: argparse.Namespace) -> None:
    """Train on banking77's standard split, in Python and on the command line."""
    paths = [options.data / "banking77" / f"{part}.parquet" for part in ("train", "test")]
    train, test = map(pd.read_parquet, paths)
    labels, truth = train.pop("label"), test.pop("label")
    with tempfile.TemporaryDirectory() as folder:
        command = ["train", paths[0], "--target", "label", "--set", "n_jobs=1", "-o", f"{folder}/m"]
        subprocess.run(
            [sys.executable, "-m", "polymargin", *command], check=True, capture_output=True
        )
        models = {"`fit`": booster().fit(train, labels), "`train`": polymargin.load(f"{folder}/m")}
    show_header("banking77, after", "`max_error`, %", "answered, %", "error among them, %")
    for name, model in models.items():
        is_wrong = model.predict(test) != truth
        for max_error in (0.01, 0.02, 0.05):
            answered = model.is_confident(test, max_error)
            shares = max_error, answered.mean(), is_wrong[answered].mean()
            show(name, *(f"{100 * share:.1f}" for share in shares))


PARTS = {"sets": compare_sets, "abstention": measure_abstention, "audit": compare_audits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", default=SETS, help="tables of numbers")
    parser.add_argument("--rows", type=int, default=5000, help="the most rows to draw from a set")
    parser.add_argument("--splits", type=int, default=10, help="repeats of the prediction sets")
    parser.add_argument("--flips", type=int, default=2, help="repeats of the audit")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
