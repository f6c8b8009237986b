"""Time the command line against a script that does the same work with Polars and the estimator.

python benchmarks/command_line.py [--rows 1000000] [--rounds N] [--repeats 3] [--folder FOLDER]

With few --rounds the model costs little, so the ratio shows the most of what reading costs.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import make_classification

TRAIN_SCRIPT = """
import polars as pl
from sklearn.metrics import log_loss
from polymargin import MarginBoostClassifier

train, test = pl.read_csv("train.csv"), pl.read_csv("test.csv")
model = MarginBoostClassifier(n_estimators={rounds})
model.fit(train.drop("label"), train["label"])
probabilities = model.predict_proba(test.drop("label"))
labels = test["label"].to_numpy()
print((model.classes_[probabilities.argmax(axis=1)] != labels).mean())
print(log_loss(labels, probabilities))
model.save("script.polymargin")
"""
PREDICT_SCRIPT = """
import polars as pl
import polymargin

model = polymargin.load("model.polymargin")
X = pl.read_csv("train.csv").drop("label")
pl.Series("prediction", model.predict(X).tolist()).to_frame().write_csv("script.csv")
"""
JOBS = {
    "train": (
        "train train.csv -t label --test test.csv --set n_estimators={rounds} -o model.polymargin",
        TRAIN_SCRIPT,
    ),
    "predict": ("predict model.polymargin train.csv -o command.csv", PREDICT_SCRIPT),
}


def write_data(folder: Path, n_rows: int) -> None:
    """Twenty number columns, one with gaps, two category columns, and five classes."""
    n_test = n_rows // 10
    X, y = make_classification(n_rows + n_test, 22, n_informative=10, n_classes=5, random_state=0)
    X[np.random.default_rng(0).random(len(X)) < 0.1, 0] = np.nan
    table = pl.DataFrame(X[:, :20].round(5)).fill_nan(None)
    table = table.with_columns(
        size="size " + pl.Series(X[:, 20]).round().cast(pl.Int64).cast(pl.String),
        shop="shop " + pl.Series(X[:, 21] * 20).round().cast(pl.Int64).cast(pl.String),
        label="class " + pl.Series(y).cast(pl.String),
    )
    table.head(n_rows).write_csv(folder / "train.csv")
    table.tail(n_test).write_csv(folder / "test.csv")


def seconds(arguments: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the files here, and reuse them")
    parser.add_argument("--rounds", type=int, help="instead of early stopping")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "train.csv").exists():
            folder.mkdir(exist_ok=True)
            write_data(folder, arguments.rows)
        warm_up = "-m polymargin train test.csv --target label --no-holdout --set n_estimators=2"
        seconds(warm_up.split(), folder)  # compiles the kernels if they are not cached

        print("| job | command | script | ratio |\n|---|---|---|---|")
        for job, texts in JOBS.items():
            command, script = (text.format(rounds=arguments.rounds) for text in texts)
            runs = [["-m", "polymargin", *command.split()], ["-c", script]]
            times = [[seconds(run, folder) for run in runs] for _ in range(arguments.repeats)]
            ours, theirs = map(statistics.median, zip(*times, strict=True))
            print(f"| {job} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
