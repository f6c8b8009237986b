"""Compare two one-thread Dask workers with two threads in one process, and with xgboost.dask.

python -m benchmarks.cluster [--data FOLDER] [--sets tall letter] [--repeats 3]

Each repeat has its own seed. Times are medians and errors are means.
"""

import argparse
import time
import warnings
from pathlib import Path
from statistics import mean, median
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from xgboost.collective import Config
from xgboost.dask import DaskXGBClassifier

from benchmarks import datasets
from polymargin import LinearMarginClassifier, MarginBoostClassifier
from polymargin.dask import DaskLinearMarginClassifier, DaskMarginBoostClassifier

HOST, WORKERS, PARTITIONS = "127.0.0.1", 2, 8


def seconds_to_fit(model: Any, rows: tuple[Any, ...]) -> float:
    start = time.perf_counter()
    model.fit(*rows)
    return time.perf_counter() - start


def error(predicted: np.ndarray, data: datasets.Split) -> float:
    return float(np.mean(predicted != data.y_test))


def compare_boosting(data: datasets.Split, spread: tuple[Any, ...], repeats: int) -> None:
    contestants = {
        "two threads": (MarginBoostClassifier(n_jobs=WORKERS), data[:2]),
        "two workers": (DaskMarginBoostClassifier(), spread),
    }
    runs: dict[str, list[tuple[float, float, int]]] = {name: [] for name in contestants}
    for model, rows in contestants.values():  # loads the compiled code
        model.set_params(n_estimators=1).fit(*rows).set_params(n_estimators=None)
    for seed in range(repeats):  # in turn, so that a drift in the machine's speed hits both
        for name, (model, rows) in contestants.items():
            seconds = seconds_to_fit(model.set_params(random_state=seed), rows)
            runs[name].append((seconds, error(model.predict(data.X_test), data), model.n_iter_))
    for name, results in runs.items():
        times, errors, rounds = zip(*results, strict=True)
        print(f"- boosting, {name}: {median(times):.2f} s, {mean(errors):.2%}, rounds {rounds}")


def measure_traffic(spread: tuple[Any, ...]) -> None:
    """The difference between two fits leaves out what is sent only once."""
    short, long = (DaskMarginBoostClassifier(n_estimators=n).fit(*spread) for n in (1, 11))
    for name, total in vars(long.traffic_).items():
        print(f"- {name} per round and worker: {(total - getattr(short.traffic_, name)) / 10:,.0f}")


def compare_linear(data: datasets.Split, spread: tuple[Any, ...]) -> None:
    local = LinearMarginClassifier(standardize=True, n_jobs=WORKERS).fit(*data[:2])
    model = DaskLinearMarginClassifier(standardize=True).fit(*spread)
    difference = abs(model.objective_ / local.objective_ - 1)
    print(f"- linear: the objectives differ by {difference:.1e}; {model.traffic_}")


def race_xgboost(data: datasets.Split, spread: tuple[Any, ...]) -> None:
    """Time the fewest of our rounds that reach XGBoost's default error."""
    peer = DaskXGBClassifier(coll_cfg=Config(tracker_host_ip=HOST))
    peer_seconds = seconds_to_fit(peer, spread)
    goal = error(peer.get_booster().inplace_predict(data.X_test).argmax(axis=1), data)
    print(f"- xgboost.dask: {peer_seconds:.2f} s, {goal:.2%}")
    for most_rounds in (20, 200):
        stages = DaskMarginBoostClassifier(n_estimators=most_rounds).fit(*spread)
        for rounds, predicted in enumerate(stages.staged_predict(data.X_test), 1):
            if error(predicted, data) <= goal:
                model = DaskMarginBoostClassifier(n_estimators=rounds)
                seconds = seconds_to_fit(model, spread)
                reached = error(model.predict(data.X_test), data)
                print(f"- two workers, {rounds} rounds: {seconds:.2f} s, {reached:.2%}")
                return
    print("- two workers did not reach that error")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--sets", nargs="+", default=["tall"], help="tables of numbers")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")
    options = {"threads_per_worker": 1, "host": HOST, "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **options) as cluster, Client(cluster):
        for name in arguments.sets:
            print(f"\n## {name}\n")
            data = datasets.load(name, arguments.data)
            size = -(-len(data.y_train) // PARTITIONS)
            spread = tuple(da.from_array(a, (size, *a.shape[1:])).persist() for a in data[:2])
            wait(spread)
            compare_boosting(data, spread, arguments.repeats)
            measure_traffic(spread)
            compare_linear(data, spread)
            race_xgboost(data, spread)


if __name__ == "__main__":
    main()
