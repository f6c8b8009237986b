"""The blend beside the booster: python -m benchmarks.blend DATA [--automl RESULTS.json].

Both get each table as it was read. AutoGluon's figures come from the file that
`benchmarks/automl.py` writes. Times are processor seconds of one fit on one thread.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polymargin import AutoMarginClassifier, MarginBoostClassifier

SETS = (
    "waveform", "segmentation", "students_dropout", "steel_plates", "midwest_survey", "dna",
    "satimage", "car", "hypothyroid", "drybean", "optdigits", "pendigits", "vowel",
    "shelter_outcomes", "water_pumps",
)  # fmt: skip
FLOORS = np.array([0.001, 0.005, 0.0])  # added before ratios, so that near-zeros do not dominate


class Figures(NamedTuple):
    error: float
    log_loss: float
    processor: float

    def __str__(self) -> str:
        return f"{100 * self.error:.2f} / {self.log_loss:.3f} / {self.processor:.3g}"


def measure(model: Any, train: pd.DataFrame, test: pd.DataFrame, n_seeds: int) -> Figures:
    """Return the mean figures of several seeds, and their median time."""
    X, y, found = train.drop(columns="label"), train["label"], []
    for seed in range(n_seeds):
        start = time.process_time()
        model.set_params(n_jobs=1, random_state=seed).fit(X, y)
        seconds = time.process_time() - start
        shares = model.predict_proba(test.drop(columns="label"))
        is_own = test["label"].to_numpy()[:, None] == model.classes_
        error = 1 - is_own[np.arange(len(test)), shares.argmax(axis=1)].mean()
        found.append((error, -np.log((shares * is_own).sum(axis=1).clip(1e-15)).mean(), seconds))
    errors, log_losses, times = np.transpose(found)
    return Figures(errors.mean(), log_losses.mean(), np.median(times))


def ratios(results: list[dict[str, Figures]], ours: str, rival: str) -> str:
    """Our figures over the rival's, on the sets that it ran on: geometric means and medians."""
    own, other = (np.array([row[who] for row in results if rival in row]) for who in (ours, rival))
    logs = np.log((own + FLOORS) / (other + FLOORS))
    pairs = zip(np.exp(logs.mean(axis=0)), np.exp(np.median(logs, axis=0)), strict=True)
    cells = [f"{mean:.3g} ({median:.3g})" for mean, median in pairs]
    wins = np.count_nonzero(own[:, 0] < other[:, 0])
    return f"| {ours} | {rival} | {' | '.join(cells)} | {wins} of {len(own)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--automl", type=Path, help="AutoGluon's results")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--efforts", nargs="+", type=float, default=[1])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    automl = json.loads(options.automl.read_text()) if options.automl else {}
    presets = dict.fromkeys(preset for name in options.sets for preset in automl.get(name, {}))
    blends = {
        f"effort={effort:g}": AutoMarginClassifier(effort=effort) for effort in options.efforts
    }
    models = blends | {"booster": MarginBoostClassifier()}
    rivals = ["booster", *(f"AutoGluon {preset}" for preset in presets)]
    columns = ["set", *blends, *rivals, "worst blend less booster, in standard errors"]
    print("Test error in % / log-loss / processor seconds to fit\n")
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    results = []
    for name in options.sets:
        train, test = (
            pd.read_parquet(options.data / name / f"{part}.parquet").drop(
                columns="group", errors="ignore"
            )
            for part in ("train", "test")
        )
        row = {who: measure(model, train, test, options.seeds) for who, model in models.items()}
        for preset, found in automl.get(name, {}).items():
            row[f"AutoGluon {preset}"] = Figures(*(found[field] for field in Figures._fields))
        results.append(row)
        error, worst = row["booster"].error, max(row[who].error for who in blends)
        excess = (worst - error) / np.sqrt((error * (1 - error) or 1) / len(test))
        cells = [name, *(str(row.get(who, "")) for who in [*blends, *rivals]), f"{excess:+.1f}"]
        print("|", " | ".join(cells), "|", flush=True)
    print("\n| blend | as a multiple of | error | log-loss | fit time | sets with less error |")
    print("|---" * 6 + "|")
    for ours in blends:
        for rival in rivals:
            print(ratios(results, ours, rival))


if __name__ == "__main__":
    main()
