"""AutoGluon, in an environment of its own: python benchmarks/automl.py DATA_FOLDER RESULTS.json.

It needs only `autogluon.tabular` with its learners, and adds each result to the JSON file, which
the other benchmarks read. A preset that is already there is not run again.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PRESETS = {"default": None, "best": "best_quality"}
SECONDS = 240  # the default preset ends sooner on all but the largest tables


def read(folder: Path, part: str) -> pd.DataFrame:
    """Read a set without its groups, and with its dates parsed."""
    table = pd.read_parquet(folder / f"{part}.parquet").drop(columns="group", errors="ignore")
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        if table[name].astype(str).str.match(r"\d{4}-\d\d-\d\d").mean() > 0.9:
            table[name] = pd.to_datetime(table[name])
        else:
            table[name] = table[name].astype(object)
    return table


def measure(folder: Path, preset: str, threads: int) -> dict[str, float]:
    from autogluon.tabular import TabularPredictor

    train, test = read(folder, "train"), read(folder, "test")
    with tempfile.TemporaryDirectory() as scratch:
        predictor = TabularPredictor(
            "label", "multiclass", eval_metric="log_loss", path=scratch, verbosity=0
        )
        start, processor = time.perf_counter(), time.process_time()
        predictor.fit(train, num_cpus=threads, presets=PRESETS[preset], time_limit=SECONDS)
        seconds, processor = time.perf_counter() - start, time.process_time() - processor
        shares = predictor.predict_proba(test.drop(columns="label"))
    own = (
        shares.to_numpy() * (test["label"].to_numpy()[:, None] == shares.columns.to_numpy())
    ).sum(1)
    return {
        "error": float((shares.idxmax(axis=1) != test["label"]).mean()),
        "log_loss": float(-np.log(np.maximum(own, 1e-15)).mean()),
        "fit": seconds,
        "processor": processor,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--sets", nargs="+", required=True)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name in options.sets:
        for preset in options.presets:
            if preset not in results.setdefault(name, {}):
                results[name][preset] = measure(options.data / name, preset, options.threads)
                options.results.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
