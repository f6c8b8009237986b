"""The one place that decides which rows are held out. It only yields row numbers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from polymargin.features import Matrix
from polymargin.validation.copies import find_copies, row_keys, scrambled

ALWAYS_TRAINS = -1


class Split(NamedTuple):
    """The rows to fit on, and the rows to score that fit on."""

    train: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class Splitter:
    """Holds out whole *units*: rows that must stay on one side of every split.

    A unit is a group, a moment in time or a single row, always together with its copies. Without
    `times`, splits are stratified by class, and do not depend on the order of the rows.
    """

    y: np.ndarray
    keys: np.ndarray  # a hash of each row
    copies: np.ndarray | None = None  # a number that a row shares with its copies alone
    groups: np.ndarray | None = None  # whole numbers from 0
    times: np.ndarray | None = None  # whole numbers that rise with time

    @classmethod
    def of(
        cls,
        X: Matrix,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> Self:
        """Look for copies among the rows of `X`."""
        keys = row_keys(X)
        return cls(y, keys, find_copies(X, y, keys), groups, times)

    def take(self, rows: np.ndarray) -> Self:
        """Return the splitter of some of the rows, for a split within a split."""
        return replace(
            self,
            **{
                name: values[rows]
                for name in ("y", "keys", "copies", "groups", "times")
                if (values := getattr(self, name)) is not None
            },
        )

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's unit, numbered from 0, and in order of time if there are `times`."""
        given, copies = self.groups if self.times is None else self.times, self.copies
        if given is None and copies is None:
            return np.arange(len(self.y))
        if given is None or copies is None:
            numbers = copies if given is None else given
        elif self.times is None:
            numbers = _joined(given, copies)
        else:  # a copy is as old as its original
            earliest = np.full(copies.max() + 1, given.max())
            np.minimum.at(earliest, copies, given)
            numbers = earliest[copies]
        return np.unique(np.asarray(numbers), return_inverse=True)[1]

    @property
    def n_units(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def hold_out(self, share: float, seed: int) -> np.ndarray:
        """Return about that share of the rows: of each class, or the latest. It may be none.

        A class keeps rows to train on, unless all are in a held-out unit of several classes.
        """
        if not share or self.n_units < 2:
            return np.empty(0, np.intp)
        if self.times is not None:
            sides = (self._elapsed() > 1 - share).astype(np.intp) - 1
            sides[0], sides[-1] = ALWAYS_TRAINS, 0
        else:
            n_wanted = max(int(self.n_units * share), self.groups is not None)
            places = (np.arange(n_wanted) + 0.5) * self.n_units / max(n_wanted, 1)
            sides = np.full(self.n_units, ALWAYS_TRAINS)
            sides[self._shuffled_by_class(seed)[places.astype(np.intp)]] = 0
        return np.flatnonzero(self._sparing_classes(sides) == 0)

    def folds(self, n_folds: int, seed: int) -> np.ndarray:
        """Give each row a fold, for cross-fitting. With `times`, a fold is a stretch of time.

        The lone unit of a class `ALWAYS_TRAINS`. With few units, some folds stay empty.
        """
        if self.times is not None:
            folds = np.minimum(self._elapsed() * n_folds, n_folds - 1).astype(np.intp)
        else:
            folds = np.empty(self.n_units, np.intp)
            folds[self._shuffled_by_class(seed)] = np.arange(self.n_units) % n_folds
        return self._sparing_classes(folds)

    def splits(self, n_folds: int, seed: int) -> list[Split]:
        """Return up to `n_folds` splits for cross-validation, none with an empty side.

        With `times`, each split trains on the rows before those that it holds out.
        """
        if self.times is None:
            folds = self.folds(n_folds, seed)
            sides = [(folds != k, folds == k) for k in range(n_folds)]
        else:
            folds = self.folds(n_folds + 1, seed)
            sides = [(folds < k, folds == k) for k in range(1, n_folds + 1)]
        splits = (self._scorable(*map(np.flatnonzero, masks)) for masks in sides)
        return [split for split in splits if len(split.held_out)]

    def _elapsed(self) -> np.ndarray:
        """Return the share of the rows that lie before the middle of each unit."""
        sizes = np.bincount(self.units)
        return (sizes.cumsum() - sizes / 2) / len(self.y)

    def _shuffled_by_class(self, seed: int) -> np.ndarray:
        """Order the units by class, so that every k-th of them makes a stratified sample."""
        keys, classes = self.keys, self.y
        if self.n_units < len(self.y):
            by_key = np.lexsort((self.y, keys))
            firsts = by_key[np.unique(self.units[by_key], return_index=True)[1]]
            keys, classes = keys[firsts], classes[firsts]
        elif self.copies is not None or self.groups is not None:
            keys, classes = (values[np.argsort(self.units)] for values in (keys, classes))
        order = np.argsort(scrambled(scrambled(keys ^ np.uint64(seed)) + np.uint64(1)))
        if (keys[order[1:]] == keys[order[:-1]]).any():  # natural repeats must fall independently
            order = np.random.default_rng(seed).permutation(order)
        return order[np.argsort(classes[order].astype(np.int16), kind="stable")]

    def _sparing_classes(self, folds: np.ndarray) -> np.ndarray:
        """Spread the units' folds to their rows, and let no fold take a whole class away.

        A unit of several classes cannot be spared for one of them: that could leave no fold.
        """
        units, y, of_rows = self.units, self.y, folds[self.units]
        some_row = np.zeros(y.max(initial=0) + 1, np.intp)
        some_row[y] = np.arange(len(y))
        is_spread = np.bincount(y, of_rows != of_rows[some_row][y]) > 0
        for label in np.flatnonzero(~is_spread & (np.bincount(y) > 0)):
            unit = units == units[some_row[label]]
            if (y[unit] == label).all():
                of_rows[unit] = ALWAYS_TRAINS
        return of_rows

    def _scorable(self, train: np.ndarray, held_out: np.ndarray) -> Split:
        """Leave out of `held_out` the classes that `train` lacks: no score could be right."""
        is_trained = np.bincount(self.y[train], minlength=self.y.max(initial=0) + 1) > 0
        return Split(train, held_out[is_trained[self.y[held_out]]])


def _joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Join the groups that share a copy, unless many do.

    A row that many groups have, such as a blank one, is no copy, and would leave none to hold out.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    n_nodes = groups.max() + copies.max() + 2
    links = sp.coo_array(
        (np.ones(len(groups)), (groups, groups.max() + 1 + copies)), (n_nodes,) * 2
    )
    joined = connected_components(links, directed=False)[1][groups]
    return joined if len(np.unique(joined)) > 0.8 * len(np.unique(groups)) else groups
