"""The client's view of a cluster's rows, for the decisions that no partition can take alone.

Groups, times and copies reach across partitions, and a first stage is fitted in one place. For
those the client gets each row's label, hash and group or time, and a bounded sample of whole rows.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from polymargin.dask.boosting import Worker
from polymargin.dask.partitions import Block
from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.stacking.labelled import Labelled
from polymargin.stacking.stage import FirstStage, TreeInputs
from polymargin.validation import Splitter
from polymargin.validation.copies import find_copies

MOST_SAMPLED_VALUES = 2**25  # features and class scores
_MANY_UNITS = 1000  # a sample of fewer would miss too much if it took only whole ones


def has_equal_rows(team: Team) -> bool:
    """Look among the lowest hashes, where a row's equals are too, whichever worker has them."""
    keys = np.concatenate(team.call(Worker.lowest_keys))
    return len(np.unique(keys)) < len(keys)


@dataclass(frozen=True)
class RowIndex:
    """Numbers the training rows in an order that does not depend on which worker has them."""

    team: Team
    workers: np.ndarray  # of each row
    places: np.ndarray  # of each row, on its worker
    splitter: Splitter
    n_classes: int
    n_sampled: int

    @classmethod
    def gather(cls, team: Team, n_classes: int, is_time: bool, seed: int) -> Self:
        parts = sorted(
            (p for own in team.call(Worker.describe) for p in own), key=lambda p: p.token
        )
        y, keys = np.concatenate([p.y for p in parts]), np.concatenate([p.keys for p in parts])
        units = None if parts[0].units is None else _joined([part.units for part in parts])
        groups, times = (None, units) if is_time else (units, None)
        row_size = sum(part.n_values for part in parts) / len(y) + n_classes
        index = cls(
            team,
            np.repeat([part.worker for part in parts], [len(part.y) for part in parts]),
            np.concatenate([part.start + np.arange(len(part.y)) for part in parts]),
            Splitter(y, keys, None, *targets.as_units(groups, times, len(y), np.arange(len(y)))),
            n_classes,
            min(len(y), int(MOST_SAMPLED_VALUES / row_size) + 1),
        )
        distinct, numbers = np.unique(keys, return_inverse=True)
        if len(distinct) == len(y):
            return index
        rows = np.sort(np.random.default_rng(seed).choice(len(y), index.n_sampled, replace=False))
        copies = find_copies(index.fetch(rows).X, y[rows], keys[rows])
        if copies is not None and len(rows) < len(y):
            copies = numbers
        return replace(index, splitter=replace(index.splitter, copies=copies))

    def sample(self, held_out: np.ndarray, seed: int) -> np.ndarray:
        """Return all rows if they are few enough, and else some of those not `held_out`."""
        splitter, n_rows = self.splitter, len(self.places)
        if self.n_sampled == n_rows:
            return np.arange(n_rows)
        units = splitter.units if splitter.n_units >= _MANY_UNITS else np.arange(n_rows)
        draws = np.random.default_rng(seed).random(units.max() + 1)[units]
        draws[held_out] = np.inf
        rows = np.argsort(draws, kind="stable")[: min(self.n_sampled, n_rows - len(held_out))]
        return np.sort(rows)

    def fetch(self, rows: np.ndarray) -> Labelled:
        """Bring these rows to the client."""
        blocks = self.team.call(Worker.take, self._by_worker(rows))
        order = np.argsort(np.argsort(self.workers[rows], kind="stable"))
        X, y, weights, _ = Block.stack([block for _, block in sorted(blocks, key=lambda b: b[0])])
        parts = X[order], y[order], weights[order]
        return Labelled(*parts, self.n_classes, self.splitter.take(rows))

    def hold_out(self, rows: np.ndarray) -> None:
        self.team.defer(Worker.hold_out_rows, self._by_worker(rows))

    def enter_stage(self, stage: FirstStage, rows: np.ndarray, inputs: TreeInputs) -> None:
        """Give `rows` their cross-fitted `inputs`. The stage has not seen the others."""
        own = {k: inputs.take(np.flatnonzero(self.workers[rows] == k)) for k in self._numbers}
        self.team.call(Worker.enter_stage, stage, self._by_worker(rows), own)

    @property
    def _numbers(self) -> range:
        return range(self.workers.max() + 1)

    def _by_worker(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        return {k: self.places[rows[self.workers[rows] == k]] for k in self._numbers}


def _joined(columns: list[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    import pandas as pd  # which Dask's data frames need, and its arrays do not

    return pd.concat(columns, ignore_index=True)
