"""The default booster beside its peers: python -m benchmarks.boosting DATA_FOLDER [--quick]."""

import argparse
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.contestants import CONTESTANTS, OURS, THREADS, TUNED_PEERS, Contestant
from benchmarks.tables import print_tables

QUICK_SETS = ["letter", "pendigits", "optdigits", "satimage", "vowel", "waveform", "dna", "car"]
_REPEATED_BELOW = 3.0  # seconds; longer calls are timed once
_CHEAP_CELLS = 2_000_000  # rows x columns x classes below which no peer is near the time limit


def timed(call: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the median time of `call`, and its result."""
    times: list[float] = []
    while len(times) < repeats and min(times, default=0) < _REPEATED_BELOW:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def projected_seconds(contestant: Contestant, X: Any, y: np.ndarray) -> float:
    """Extrapolate the time of a whole fit from fits of one and of four rounds."""
    one, four = (
        timed(lambda n=n: contestant.make(X, **{contestant.rounds_name: n}).fit(X, y), 1)[0]
        for n in (1, 4)
    )
    return one + (four - one) / 3 * (contestant.rounds - 1)


def measure(contestant: Contestant, split: datasets.Split, limit: float) -> dict[str, Any]:
    """Fit and predict, or say why not."""
    X, X_test = contestant.prepare(split.X_train), contestant.prepare(split.X_test)
    classes, y = np.unique(split.y_train, return_inverse=True)
    if contestant.rounds_name is None:  # compile, or read the compiled code from disk
        contestant.make(X, n_estimators=1).fit(X, y).predict_proba(X_test[:1])
    try:
        is_costly = hasattr(X, "columns") or np.prod(X.shape) * len(classes) > _CHEAP_CELLS
        if (
            contestant.rounds_name
            and is_costly
            and (seconds := projected_seconds(contestant, X, y)) > limit
        ):
            return {"skipped": f"not run: about {seconds:.0f} s"}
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


def seconds_to_reach(error: float, split: datasets.Split) -> float | None:
    """Time a fit of as many rounds as it takes to reach `error`; None if 300 are too few."""
    X, y, X_test, y_test = split
    model = CONTESTANTS[OURS].make(X, warm_start=True)
    for most in (20, 60, 300):
        stages = model.set_params(n_estimators=most).fit(X, y).staged_predict(X_test)
        for rounds, predicted in enumerate(stages, 1):
            if np.mean(predicted != y_test) <= error:
                model.set_params(n_estimators=rounds, warm_start=False)
                return timed(lambda: model.fit(X, y))[0]
    return None


def run(name: str, options: argparse.Namespace) -> dict[str, Any]:
    """Measure all contestants on one set, one after the other."""
    split = datasets.load(name, options.data)
    results = {}
    for contestant in options.contestants:
        limit = options.tuned_limit if contestant in TUNED_PEERS else options.limit
        results[contestant] = measure(CONTESTANTS[contestant], split, limit)
        print(name, contestant, results[contestant], file=sys.stderr, flush=True)
    row = {"n_test": len(split.y_test), "n_classes": len(set(split.y_train)), "results": results}
    rivals = [results[peer] for peer in ("LightGBM", "XGBoost") if "fit" in results.get(peer, {})]
    if rivals:
        best = min(rivals, key=lambda result: (result["error"], result["fit"]))
        row["race"] = {"peer": best["fit"], "ours": seconds_to_reach(best["error"], split)}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--quick", action="store_true", help="eight small sets, a few minutes")
    parser.add_argument("--sets", nargs="*", help="by default, all")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--limit", type=float, default=600, help="seconds for one fit of a peer")
    parser.add_argument("--tuned-limit", type=float, default=600, help="the same for tuned peers")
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
            rows[name] = run(name, options)
        if options.results:
            options.results.write_text(json.dumps(rows, indent=1))
    print_tables(rows, options.picture)


if __name__ == "__main__":
    main()
