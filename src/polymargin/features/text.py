"""Columns of free text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from polymargin.features.categories import Category, present_counts
from polymargin.features.cells import Cells
from polymargin.features.encoder import Encoder
from polymargin.features.gaps import is_blank, may_be_missing
from polymargin.features.ngrams import Vocabulary
from polymargin.storage import storable

_LEAST_ROWS, _MOST_LEVELS = 5, 255  # of the whole values that are categories too


@storable
@dataclass(frozen=True)
class Text(Encoder):
    """A category feature for the `common` whole values, then one feature for each n-gram."""

    kind = "text"

    common: Category
    vocabulary: Vocabulary

    @classmethod
    def learn(cls, cells: Cells) -> Self:
        counts = dict(sorted(present_counts(cells).items()))
        vocabulary = Vocabulary.learn(list(counts), np.array(list(counts.values()), np.int64))
        # Whole values stay as they are spelled: their n-grams already make them alike.
        declared = replace(cells, stored="category", spell=lambda: cells.text)
        return cls(Category.learn(declared, _LEAST_ROWS, _MOST_LEVELS), vocabulary)

    @property
    def n_levels(self) -> Sequence[int]:
        return [*self.common.n_levels, *[0] * len(self.vocabulary)]

    def feature_names(self, name: str) -> list[str]:
        return [name, *(f"{name}: n-gram {k}" for k in range(len(self.vocabulary)))]

    def encode(self, cells: Cells, threads: int = 1) -> sp.csr_array:
        (spellings, places), options = cells.text, cells.origin.options
        texts = [
            "" if may_be_missing(text) or is_blank(text, options) else text for text in spellings
        ]
        position, other = self.common.positions.get, self.common.unseen_position
        known = [position(text, other) if text else None for text in texts]
        whole = sp.csr_array(np.array([*known, None], np.float32)[:, None])
        rows = sp.hstack([whole, self.vocabulary.transform([*texts, ""], threads)], format="csr")
        return rows[places]
