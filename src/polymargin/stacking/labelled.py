"""Encoded rows with their labels, and what their features are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymargin.features import Matrix, Schema
from polymargin.validation import Splitter

MANY_LEVELS = 32  # trees split fewer well on their own


class FeatureBlocks(NamedTuple):
    """What the features of an encoded matrix are."""

    n_levels: np.ndarray  # 0 for numbers
    texts: list[slice]
    embeddings: list[slice]

    @classmethod
    def of(cls, schema: Schema) -> "FeatureBlocks":
        return cls(schema.n_levels, schema.texts, schema.embeddings)

    @property
    def needs_stage(self) -> bool:
        return bool(self.texts or self.embeddings or self.n_levels.max() > MANY_LEVELS)


@dataclass(frozen=True)
class Labelled:
    """Encoded rows with labels in 0..n_classes-1, positive weights, and how they may be split."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    splitter: Splitter

    def take(self, rows: np.ndarray) -> "Labelled":
        parts = self.X[rows], self.y[rows], self.weights[rows]
        return Labelled(*parts, self.n_classes, self.splitter.take(rows))

    def merged(self) -> "Labelled":
        """Merge copies into one row of their total weight.

        Copies would otherwise pass for independent evidence, in every leaf and every level.
        """
        splitter = self.splitter
        if splitter.copies is None:
            return self
        numbers = splitter.copies
        equal_rows = np.unique(splitter.keys, return_inverse=True)[1]  # not if numbered apart
        for other in equal_rows, self.y, splitter.groups, splitter.times:
            if other is not None:
                pairs = numbers.astype(np.int64) * (other.max() + 1) + other
                _, firsts, numbers = np.unique(pairs, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        places = kept.searchsorted(firsts[numbers])
        parts = self.X[kept], self.y[kept], np.bincount(places, self.weights)
        return Labelled(*parts, self.n_classes, splitter.take(kept))
