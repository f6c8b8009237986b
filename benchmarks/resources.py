"""Memory, growth, start-up and the cost of each loss: python -m benchmarks.resources DATA."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification

import polymargin
from benchmarks import datasets
from benchmarks.boosting import QUICK_SETS
from benchmarks.timing import timed
from polymargin.losses import LOSS_NAMES, get_loss

_MODELS = {
    "polymargin": "from polymargin import MarginBoostClassifier as M; m = M(n_jobs=2{})",
    "LightGBM": "from lightgbm import LGBMClassifier as M; m = M(n_jobs=2, verbose=-1{})",
}
_IRIS = "from sklearn.datasets import load_iris; X, y = load_iris(return_X_y=True)"


def _python(code: str, **environment: str) -> str:
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout.decode()


def _fit_apart(make: str, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the peak MiB of a process that reads the rows and fits `m`, and the fit's seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "rows.npz"), X=X, y=y)
        output = _python(
            f"import numpy, time; d = dict(numpy.load({str(path)!r})); {make}; t = time.time();"
            "m.fit(d['X'], d['y']); print(time.time() - t, open('/proc/self/status').read())"
        )
    return int(output.split("VmHWM:")[1].split()[0]) / 1024, float(output.split()[0])


def _booster(**parameters: object) -> polymargin.MarginBoostClassifier:
    return polymargin.MarginBoostClassifier(**{"n_jobs": 2} | parameters)


def start_up(folder: Path) -> None:
    """Import, fit and predict on iris in a new process."""
    jobs = {k: f"{_IRIS}; {v.format('')}; m.fit(X, y).predict_proba(X)" for k, v in _MODELS.items()}
    with tempfile.TemporaryDirectory() as cache:
        first = timed(lambda: _python(jobs["polymargin"], NUMBA_CACHE_DIR=cache), 1)[0]
        print(f"polymargin, first time ever: {first:.1f} s")
        for name, job in jobs.items():
            print(f"{name}: {timed(lambda j=job: _python(j, NUMBA_CACHE_DIR=cache))[0]:.2f} s")


def memory(folder: Path) -> None:
    """The peak resident size of a process that reads the data and fits."""
    for name in ("tall", "fashion"):
        X, y, *_ = datasets.load(name, folder)
        _booster(n_estimators=1).fit(X, y)  # compile here, and not in the process measured
        for library, model in _MODELS.items():
            # LightGBM has all its memory after a few rounds; it is spared the rest.
            make = model.format(", n_estimators=5" if library == "LightGBM" else "")
            peak = _fit_apart(make, X, y)[0]
            print(f"{name}, {library}: {peak:.0f} MiB, of which data {X.nbytes / 2**20:.0f}")


def large_blends(folder: Path) -> None:
    """The blend beside the booster, on a million rows and on a thousand classes."""
    tables = {
        "a million rows": make_classification(
            10**6, 50, n_informative=15, n_classes=10, flip_y=0.05, random_state=0
        ),
        "1000-classes": datasets.load("1000-classes", folder)[:2],
    }
    for (name, (X, y)), kind in product(tables.items(), ("MarginBoost", "AutoMargin")):
        make = f"from polymargin import {kind}Classifier as M; m = M(n_jobs=2)"
        peak, seconds = _fit_apart(make, X, y)
        print(f"{name}, {kind}: {seconds:.0f} s, {peak:.0f} MiB, data {X.nbytes / 2**20:.0f}")


def growth(folder: Path) -> None:
    """The time of a round, at the defaults of each shape."""

    def per_round(n_rows: int, n_features: int, n_classes: int, threads: int = 2) -> float:
        X, y = make_classification(
            n_rows, n_features, n_informative=15, n_classes=n_classes, random_state=0
        )
        few, many = (
            timed(lambda n=n: _booster(n_estimators=n, n_jobs=threads).fit(X, y))[0]
            for n in (2, 12)
        )
        return (many - few) / 10

    usual = per_round(30_000, 30, 10)
    print(f"30,000 rows, 30 features, 10 classes: {1000 * usual:.1f} ms a round")
    print(f"10x the rows: {(large := per_round(300_000, 30, 10)) / usual:.1f}x")
    print(f"10x the features: {per_round(30_000, 300, 10) / usual:.1f}x")
    print(f"10x the classes: {per_round(30_000, 30, 100) / usual:.1f}x")
    print(f"two threads on 300,000 rows: {per_round(300_000, 30, 10, 1) / large:.2f}x faster")


def interfaces(folder: Path) -> None:
    """Each loss and each kind of input on letter, and saving and loading."""
    X, y, X_test, _ = datasets.load("letter", folder)
    cases = {loss: (_booster(loss=loss), np.asarray) for loss in LOSS_NAMES}
    cases |= {"frame": (_booster(), pd.DataFrame), "sparse": (_booster(), sp.csr_array)}
    for name, (model, convert) in cases.items():
        rows, test = convert(X), convert(X_test)
        clone(model).set_params(n_estimators=2).fit(rows, y)  # compile
        fit = timed(partial(model.fit, rows, y))[0]
        output = getattr(model, "predict_proba", model.predict)
        predict = timed(partial(output, test))[0]
        print(f"{name}: fit {fit:.2f} s ({model.n_iter_} rounds), predict {1000 * predict:.1f} ms")
    with tempfile.TemporaryDirectory() as scratch:
        model.save(path := Path(scratch, "letter.pm"))
        seconds = timed(lambda: polymargin.load(path))[0]
        print(f"load {path.stat().st_size / 1e6:.1f} MB: {1000 * seconds:.0f} ms")


def ablation(folder: Path) -> None:
    """What the margin and the link each add: mean error and log-loss on the quick sets."""
    figures = defaultdict(list)
    for name, seed in product(QUICK_SETS, range(2)):
        X, y, X_test, y_test = datasets.load(name, folder)
        for rounds, loss in product((None, 100), ("logit", "coherence")):
            model = _booster(loss=loss, n_estimators=rounds, random_state=seed).fit(X, y)
            scores = model.margin_vectors(X_test)
            for link in {loss, "logit"}:
                own = get_loss(link).probabilities(scores)[np.arange(len(y_test)), y_test]
                figure = (
                    np.mean(scores.argmax(axis=1) != y_test) + 0.001,
                    0.005 - np.log(own).mean(),
                )
                figures[f"{rounds or 'default'} rounds, {loss} loss, {link} link"].append(figure)
    for case, pairs in sorted(figures.items()):
        error, log_loss = np.exp(np.log(pairs).mean(axis=0)) - (0.001, 0.005)
        print(f"{case}: {100 * error:.2f}%, {log_loss:.4f}")


def gentle(folder: Path) -> None:
    """GentleBoost.C beside LightGBM with the same number and size of trees."""
    ours = polymargin.GentleBoostClassifier(calibrate=False, n_jobs=2)
    # LightGBM's limits on leaves stunt its trees, and it fails with none, so count leaves too.
    unlimited = {"min_child_samples": 1}
    peer = LGBMClassifier(n_estimators=200, num_leaves=8, n_jobs=2, verbose=-1, **unlimited)
    for name in ("vowel", "waveform", "segmentation", "optdigits", "pendigits", "satimage"):
        X, y, *_ = datasets.load(name, folder)
        times = [timed(lambda m=m, X=X, y=y: m.fit(X, y))[0] for m in (ours, peer)]
        leaves = len(ours.model_.nodes), peer.booster_.trees_to_dataframe().split_gain.isna().sum()
        for who, seconds, count in zip(("polymargin", "LightGBM"), times, leaves, strict=True):
            print(f"{name}, {who}: {seconds:.2f} s for {count:,} leaves")
        calibrated = clone(ours).set_params(calibrate=True)
        print(f"{name}, with calibration: {timed(partial(calibrated.fit, X, y))[0]:.2f} s")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (start_up, memory, large_blends, growth, interfaces, ablation, gentle)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        print(f"\n{parts[part].__doc__}")
        parts[part](options.data)
