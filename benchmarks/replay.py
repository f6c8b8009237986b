"""An upper bound on the speed-up on many cores: python -m benchmarks.replay DATA_FOLDER.

A job's tasks run on one thread, are timed, and are then scheduled on ideal cores. All else counts
as serial. Each dispatch is charged what it is measured to cost on this machine. Not charged are
shared caches and memory, and whatever a task does under the interpreter lock after it has started.
"""

import argparse
import heapq
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import polymargin
from benchmarks import datasets
from polymargin.runtime.threads import run_tasks


class Costs(NamedTuple):
    """In seconds."""

    dispatch: float  # of waking helpers and waiting for them, once for each call
    task: float  # under the interpreter lock, to start each task

    @classmethod
    def measured(cls) -> "Costs":
        """Time two real threads on two short tasks, and a task that does next to nothing."""
        values, X = np.ones((2, 2**16)), np.arange(16.0)[:, None]
        forest = polymargin.MarginBoostClassifier(n_estimators=1).fit(X, X[:, 0] > 7).model_

        def seconds(call: Callable[[], Any]) -> float:
            starts = [time.perf_counter()]
            for _ in range(301):
                call()
                starts.append(time.perf_counter())
            return statistics.median(np.diff(starts))

        alone = seconds(partial(np.sin, values[0]))
        both = seconds(partial(run_tasks, np.sin, list(values), 2))
        return cls(max(both - alone, 0), seconds(partial(forest.scores, X, 1)))


@dataclass
class Replay:
    """Stands in for `run_tasks`, and adds up the time that ideal cores would have saved."""

    costs: Costs
    cores: int
    saved: float = 0.0

    def __call__(self, task: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
        cores, width = self.cores, min(threads, self.cores, len(items))
        if width <= 1:
            return [task(item) for item in items]
        self.cores = cores // width  # what is left for the calls that a task makes
        results, durations = [], []
        for item in items:
            start = time.thread_time() - self.saved
            results.append(task(item))
            durations.append(time.thread_time() - self.saved - start)
        self.cores = cores
        self.saved += sum(durations) - makespan(durations, width, self.costs)
        return results


def makespan(durations: Sequence[float], cores: int, costs: Costs) -> float:
    """Give each task in turn to the first free core. Only one task can be started at a time."""
    free, lock = [0.0] * cores, 0.0
    for duration in durations:
        start = max(heapq.heappop(free), lock)
        lock = start + min(costs.task, duration)
        heapq.heappush(free, start + duration)
    return max(free) + costs.dispatch


def speed_up(job: Callable[[int], Any], cores: int, costs: Costs) -> tuple[float, float]:
    """Return the seconds of `job(1)`, and how much faster the replay of `job(cores)` is."""
    replay = Replay(costs, cores)
    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("polymargin.") and vars(module).get("run_tasks") is run_tasks:
                patches.enter_context(mock.patch.object(module, "run_tasks", replay))
        job(cores)  # compile
        replay.saved, start = 0.0, time.thread_time()
        job(cores)
        replayed = time.thread_time() - start - replay.saved
    start = time.thread_time()
    job(1)
    alone = time.thread_time() - start
    return alone, alone / replayed


def jobs(name: str, X: Any, y: np.ndarray) -> dict[str, Callable[[int], Any]]:
    """List what is replayed on one set, each as a function of the number of threads."""

    def fit(model: Any) -> Callable[[int], Any]:
        return lambda threads: model.set_params(n_jobs=threads).fit(X, y)

    def predict(model: Any) -> Callable[[int], Any]:
        return lambda threads: model.set_params(n_jobs=threads).predict_proba(X)

    booster, kernel = polymargin.MarginBoostClassifier(), polymargin.KernelMarginClassifier()
    listed = {"boosting": fit(booster), "boosted prediction": predict(booster)}
    if name == "letter":
        listed["cross-validation"] = fit(polymargin.LinearMarginClassifierCV())
        listed |= {"kernel machine": fit(kernel), "kernel prediction": predict(kernel)}
        listed["blend"] = fit(polymargin.AutoMarginClassifier())
    return listed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["letter", "100000-rows", "tall"])
    parser.add_argument("--only", default="", help="a part of the names of the jobs to run")
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--dispatch", type=float, help="microseconds, in place of those measured")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    costs = Costs.measured()
    if options.dispatch is not None:
        costs = costs._replace(dispatch=options.dispatch / 1e6)
    print(
        f"A dispatch costs {costs.dispatch * 1e6:.0f} us, and a task {costs.task * 1e6:.0f} us.\n"
    )
    print(f"| set | job | one thread | {options.cores} cores, at most |\n|---|---|---|---|")
    for name in options.sets:
        if name == "100000-rows":
            X, y = make_classification(100_000, 30, n_informative=15, n_classes=10, random_state=0)
        else:
            X, y, *_ = datasets.load(name, options.data)
        for label, job in jobs(name, X, y).items():
            if options.only in label:
                with threadpool_limits(1):
                    seconds, gain = speed_up(job, options.cores, costs)
                print(f"| {name} | {label} | {seconds:.2f} s | {gain:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
