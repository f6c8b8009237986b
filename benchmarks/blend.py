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


def measure(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    X, y = train.drop(columns="label"), train["label"]
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    shares = model.predict_proba(test.drop(columns="label"))
    is_own = test["label"].to_numpy()[:, None] == model.classes_
    error = 1 - is_own[np.arange(len(test)), shares.argmax(axis=1)].mean()
    return Figures(error, -np.log((shares * is_own).sum(axis=1).clip(1e-15)).mean(), seconds)


def ratios(results: dict[str, dict[str, Figures]], rival: str) -> str:
    """The geometric means of the blend's figures over the rival's, on the sets that it ran on."""
    pairs = np.array([(row["blend"], row[rival]) for row in results.values() if rival in row])
    means = np.exp(np.log((pairs[:, 0] + FLOORS) / (pairs[:, 1] + FLOORS)).mean(axis=0))
    wins = np.count_nonzero(pairs[:, 0, 0] < pairs[:, 1, 0])
    return " / ".join(f"{x:.3g}" for x in means) + f"; less error on {wins} of {len(pairs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--automl", type=Path, help="AutoGluon's results")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--effort", type=float, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    automl = json.loads(options.automl.read_text()) if options.automl else {}
    presets = dict.fromkeys(preset for name in options.sets for preset in automl.get(name, {}))
    rivals = ["booster", *(f"AutoGluon {preset}" for preset in presets)]
    print("Test error in % / log-loss / processor seconds to fit\n")
    print("| set | blend |", " | ".join(rivals), "| blend less booster, in standard errors |")
    print("|---" * (len(rivals) + 3) + "|")
    results: dict[str, dict[str, Figures]] = {}
    for name in options.sets:
        train, test = (
            pd.read_parquet(options.data / name / f"{part}.parquet").drop(
                columns="group", errors="ignore"
            )
            for part in ("train", "test")
        )
        blend = AutoMarginClassifier(effort=options.effort, n_jobs=1)
        booster = MarginBoostClassifier(n_jobs=1)
        measure(booster, train, test)  # these two compile what the table needs
        measure(blend, train.sample(min(len(train), 300), random_state=0), test[:1])
        results[name] = row = {
            "blend": measure(blend, train, test),
            "booster": measure(booster, train, test),
        }
        for preset, found in automl.get(name, {}).items():
            row[f"AutoGluon {preset}"] = Figures(*(found[field] for field in Figures._fields))
        error = row["booster"].error
        excess = (row["blend"].error - error) / np.sqrt((error * (1 - error) or 1) / len(test))
        cells = [name, *(str(row.get(who, "")) for who in ["blend", *rivals]), f"{excess:+.1f}"]
        print("|", " | ".join(cells), "|", flush=True)
    print("\nThe blend's figures as a multiple of the others', by geometric means:\n")
    for rival in rivals:
        print(f"- {rival}: {ratios(results, rival)}")


if __name__ == "__main__":
    main()
