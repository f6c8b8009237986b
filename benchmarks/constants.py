"""What each of the booster's constants is worth: python -m benchmarks.constants DATA_FOLDER.

Each is halved and doubled. The figures are geometric means over the sets, relative to the
defaults, on folds of the training rows. The first line, other seeds, shows what is only noise.
"""

import argparse
import time
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.boosting import QUICK_SETS
from polymargin.boosting.constants import CONSTANTS, Constants
from polymargin.boosting.fitting import fit_forest
from polymargin.boosting.settings import held_out_share
from polymargin.features import Matrix, Schema
from polymargin.losses import get_loss
from polymargin.validation import Splitter
from polymargin.validation.calibration import log_losses

_FLOORS = 0.001, 0.005, 0.0  # so that near-zero errors and log-losses do not rule the means


def measure(
    X: Matrix, y: np.ndarray, n_levels: np.ndarray, constants: Constants, loss_name: str, seed: int
) -> np.ndarray:
    """Return the mean error, log-loss and processor seconds to fit, over four folds."""
    loss, splitter, figures = get_loss(loss_name), Splitter.of(X, y), []
    link = loss if loss.is_smooth else loss.smoothed(1.0)
    for train, test in splitter.splits(4, 0):
        start = time.process_time()
        forest = fit_forest(
            X[train],
            y[train],
            np.ones(len(train)),
            n_classes=y.max() + 1,
            held_out=splitter.take(train).hold_out(held_out_share(len(train)), seed),
            n_levels=n_levels,
            loss=loss,
            constants=constants,
            seed=seed,
        ).forest
        seconds, scores = time.process_time() - start, forest.scores(X[test], 1)
        error = np.mean(scores.argmax(axis=1) != y[test])
        figures.append((error, log_losses(link, scores, y[test]).mean(), seconds))
    return np.mean(figures, axis=0) + _FLOORS


def main() -> None:
    names = [field.name for field in fields(Constants)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*QUICK_SETS, "covertype15k", "rare-classes"])
    parser.add_argument("--constants", nargs="+", choices=names, default=names)
    parser.add_argument("--loss", default="coherence", help="only a hinge loss is cooled")
    options = parser.parse_args()
    sets = []
    for name in options.sets:
        X, y, *_ = datasets.load(name, options.data)
        schema = Schema.learn(X)
        sets.append((schema.encode(X), y, schema.n_levels))

    def run(constants: Constants, seed: int = 0) -> np.ndarray:
        return np.log([measure(*rows, constants, options.loss, seed) for rows in sets]).mean(axis=0)

    def show(name: str, value: str, figures: np.ndarray) -> None:
        ratios = " | ".join(f"{ratio:.3f}" for ratio in np.exp(figures - usual))
        print(f"| {name} | {value} | {ratios} |", flush=True)

    run(CONSTANTS)  # compile
    usual = run(CONSTANTS)
    print("| constant | value | error | log-loss | time |\n|---|---|---|---|---|")
    show("other seeds", "", run(CONSTANTS, seed=1))
    for name in options.constants:
        default = getattr(CONSTANTS, name)
        for value in type(default)(default / 2), default * 2:
            show(name, f"{default:g} to {value:g}", run(replace(CONSTANTS, **{name: value})))


if __name__ == "__main__":
    main()
