"""The default booster beside its peers: python -m benchmarks.boosting DATA_FOLDER [--quick]."""

import argparse
import json
import math
import multiprocessing
import sys
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.contestants import CONTESTANTS, OURS, THREADS
from benchmarks.tables import print_tables
from benchmarks.timing import timed

QUICK_SETS = ["letter", "pendigits", "optdigits", "satimage", "vowel", "waveform", "dna", "car"]
# In rows x columns x classes: no peer is near the time limit, and a peer may exhaust the memory.
_CHEAP_CELLS, _HUGE_CELLS = 2e6, 1e8


def projected_seconds(name: str, X: Any, y: np.ndarray) -> float:
    """Extrapolate the time of a peer's whole fit from fits of one and of four rounds."""
    peer = CONTESTANTS[name]
    models = (peer.make(X, **{peer.rounds_name: rounds}) for rounds in (1, 4))
    with threadpool_limits(THREADS):
        one, four = (timed(partial(model.fit, X, y), 1)[0] for model in models)
    return one + (four - one) / 3 * (peer.rounds - 1)


def reason_to_skip(name: str, X: Any, y: np.ndarray, limit: float) -> str | None:
    """Say why a peer cannot finish; huge trials get a process of their own, which may die."""
    n_cells = math.prod(X.shape) * (int(y.max()) + 1)
    if n_cells < _CHEAP_CELLS and not hasattr(X, "columns"):
        return None
    if n_cells < _HUGE_CELLS:
        seconds = projected_seconds(name, X, y)
    else:
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds = pool.submit(projected_seconds, name, X, y).result()
        except BrokenProcessPool:
            return "out of memory"
    return f"not run: about {seconds:.0f} s" if seconds > limit else None


def measure(name: str, split: datasets.Split, limit: float) -> dict[str, Any]:
    """Fit and predict, or say why not."""
    contestant = CONTESTANTS[name]
    X, X_test = contestant.prepare(split.X_train), contestant.prepare(split.X_test)
    classes, y = np.unique(split.y_train, return_inverse=True)
    try:
        if name == OURS:  # compile, or read the compiled code from disk
            contestant.make(X, n_estimators=1).fit(X, y).predict_proba(X_test[:1])
        elif reason := reason_to_skip(name, X, y, limit):
            return {"skipped": reason}
        fit_seconds, model = timed(lambda: contestant.make(X).fit(X, y))
    except (TypeError, ValueError) as error:
        return {"skipped": "refuses the data", "reason": str(error)[:200]}
    predict_seconds, probabilities = timed(lambda: model.predict_proba(X_test), 5)
    one_row = X_test[:1]
    own = (probabilities * (split.y_test[:, None] == classes)).sum(axis=1)
    return {
        "error": float(np.mean(classes[probabilities.argmax(axis=1)] != split.y_test)),
        "log_loss": float(-np.log(np.maximum(own, 1e-15)).mean()),
        "fit": fit_seconds,
        "predict": predict_seconds,
        "one_row": timed(lambda: model.predict_proba(one_row), 31)[0],
    }


def run(name: str, earlier: dict[str, Any], options: argparse.Namespace) -> dict[str, Any]:
    """Measure all contestants on one set, one after the other.

    A peer that is too slow for this run keeps its error and log-loss from an `earlier` one. Its
    times are never carried over.
    """
    split = datasets.load(name, options.data)
    results = {
        peer: {figure: result[figure] for figure in ("error", "log_loss")}
        for peer, result in earlier.get("results", {}).items()
        if "error" in result
    }
    for contestant in options.contestants:
        result = measure(contestant, split, options.limit)
        if "error" in result or contestant not in results:
            results[contestant] = result
        print(name, contestant, result, file=sys.stderr, flush=True)
    return {"n_test": len(split.y_test), "n_classes": len(set(split.y_train)), "results": results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--quick", action="store_true", help="eight small sets, a few minutes")
    parser.add_argument("--sets", nargs="*", help="by default, all")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--limit", type=float, default=600, help="seconds for one fit of a peer")
    parser.add_argument("--results", type=Path, help="a JSON file to add to, set by set")
    parser.add_argument("--picture", type=Path, help="draw error against time to this file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.sets is None:
        options.sets = QUICK_SETS if options.quick else datasets.names(options.data)
    saved = options.results and options.results.exists()
    rows = json.loads(options.results.read_text()) if saved else {}
    for name in options.sets:
        with threadpool_limits(THREADS):
            rows[name] = run(name, rows.get(name, {}), options)
        if options.results:
            options.results.write_text(json.dumps(rows, indent=1))
    print_tables(rows, options.picture)


if __name__ == "__main__":
    main()
