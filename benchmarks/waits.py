"""Everything else that users wait for, on a made-up raw table: python -m benchmarks.waits.

Python's calls are timed with compiled code loaded. A command is timed as a whole process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polymargin
from benchmarks.timing import timed
from polymargin.explanations import explain
from polymargin.export import to_onnx

_EXPLAINED_ROWS = 100
COMMANDS = {
    "fit": "train rows.csv -t label --no-holdout -o model",
    "fit and measure": "train rows.csv -t label -o model",
    "predict all rows": "predict model rows.csv --proba -o out.csv",
    "one row": "predict model one.csv",
    "explain 100 rows": "explain model some.csv -o out.csv",
    "audit": "audit rows.csv -t label -o out.csv",
    "report": "evaluate model rows.csv --report out.html",
    "load": "info model",
    "export": "export model -o out.onnx",
}


def orders(n_rows: int) -> pd.DataFrame:
    """Twelve numbers, a small and a large category and a date as text, with eight classes."""
    rng = np.random.default_rng(0)
    X, shop = rng.normal(size=(n_rows, 12)).round(3), rng.zipf(1.3, n_rows) % 2000
    moment = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**6, size=n_rows), "min")
    logits = np.abs(X[:, :6]) @ rng.normal(size=(6, 8)) + rng.normal(size=(2000, 8))[shop]
    logits += rng.normal(size=(7, 8))[moment.day_of_week] + rng.gumbel(size=logits.shape) / 2
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(
            channel=rng.choice(["web", "phone", "post"], n_rows),
            shop=np.char.add("shop ", shop.astype(str)),
            moment=moment.astype(str),
            label=np.char.add("class ", logits.argmax(axis=1).astype(str)),
        )
    )


def calls(table: pd.DataFrame, folder: Path) -> dict[str, Callable[[], Any]]:
    X, y = table.drop(columns="label"), table["label"]
    model = polymargin.MarginBoostClassifier().fit(X, y)
    model.save(folder / "saved")
    return {
        "fit": partial(polymargin.MarginBoostClassifier().fit, X, y),
        "predict all rows": partial(model.predict_proba, X),
        "one row": partial(model.predict_proba, X.iloc[0].to_dict()),
        "explain 100 rows": partial(explain, model, X[:_EXPLAINED_ROWS]),
        "audit": partial(polymargin.audit, X, y),
        "load": partial(polymargin.load, folder / "saved"),
        "export": partial(to_onnx, model),
    }


def command(arguments: str, folder: Path, **environment: str) -> None:
    line = [sys.executable, "-m", "polymargin", *arguments.split()]
    subprocess.run(line, cwd=folder, check=True, capture_output=True, env=os.environ | environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 200_000])
    sizes = parser.parse_args().rows
    columns: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for n_rows in sizes:
            table = orders(n_rows)
            for name, rows in ("rows", n_rows), ("some", _EXPLAINED_ROWS), ("one", 1):
                table[:rows].to_csv(folder / f"{name}.csv", index=False)
            of_python = columns[f"Python, {n_rows:,} rows"] = {}
            for job, call in calls(table, folder).items():
                if n_rows == sizes[0]:
                    call()  # compiles
                of_python[job] = timed(call, 101 if job == "one row" else 3)[0]
            columns[f"command, {n_rows:,} rows"] = {
                job: timed(partial(command, line, folder), 1)[0] for job, line in COMMANDS.items()
            }
        orders(sizes[0]).to_csv(folder / "rows.csv", index=False)
        cold = partial(command, COMMANDS["fit"], folder, NUMBA_CACHE_DIR=str(folder / "cache"))
        first = timed(cold, 1)[0]
    print("| seconds |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for job in COMMANDS:
        cells = (f"{times[job]:.2g}" if job in times else "" for times in columns.values())
        print(f"| {job} |", " | ".join(cells), "|")
    print(f"\nThe first `train` ever, which compiles: {first:.1f} s.")


if __name__ == "__main__":
    main()
