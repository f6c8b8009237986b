"""What the trees see of a category of many levels: its common levels, and how common each is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polymargin.storage import check_array, check_indices, storable

# The fewest rows of a level with a code of its own, and the most codes. Usually those fit a byte,
# and the machine has the rest. Only the trees can find an interaction, so there they get more.
_USUAL, _INTERACTING = (30, 254), (4, 4096)


def coded_levels(counts: np.ndarray, interacts: bool) -> np.ndarray:
    """Return the levels that keep a code of their own, commonest first."""
    fewest_rows, most_codes = _INTERACTING if interacts else _USUAL
    common = np.argsort(-counts, kind="stable")[:most_codes]
    return common[counts[common] >= fewest_rows]


@storable
@dataclass(frozen=True)
class PooledLevels:
    """Code c of category k has its pooled code and its number of rows at `starts[k] + c`.

    A gap counts as a level. Rare levels are pooled as -1, which the trees read as missing.
    """

    features: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    counts: np.ndarray

    def __post_init__(self) -> None:
        check_array(self.features, "features", np.int64, (None,))
        check_array(self.starts, "starts", np.int64, (len(self.features) + 1,))
        check_array(self.codes, "codes", np.int16, (self.starts[-1],))
        check_array(self.counts, "counts", np.int32, self.codes.shape)
        check_indices(self.starts[:-1], "a start", len(self.codes))
        check_indices(self.codes, "a pooled code", _INTERACTING[1], start=-1)

    @classmethod
    def learn(cls, features: np.ndarray, counts: list[np.ndarray], interact: list[bool]) -> Self:
        """Pool by `counts` of the rows of each code of each category."""
        starts = np.cumsum([0, *map(len, counts)])
        joined = np.concatenate([np.empty(0, np.intp), *counts]).astype(np.int32)
        codes = np.full(len(joined), -1, np.int16)
        for start, own, interacts in zip(starts, counts, interact, strict=False):
            common = start + coded_levels(own, interacts)
            codes[common] = np.arange(len(common))
        return cls(features, starts, codes, joined)

    @property
    def n_levels(self) -> np.ndarray:
        """Of the features that `encode` gives."""
        of_codes = np.maximum.reduceat(self.codes, self.starts[:-1]) + 1
        return np.append(of_codes, np.zeros_like(of_codes))

    def encode(self, codes: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        """Return the pooled codes, and then the counts.

        Training rows give their `units`. They count only the rows outside those, as a new row does.
        """
        places = codes + self.starts[:-1]
        pooled, counts = self.codes[places], self.counts[places]
        if units is not None and units.max() + 1 == len(units):
            counts = (counts - 1).clip(0)
        elif units is not None:
            _, cells, own = np.unique(places * len(units) + units[:, None], False, True, True)
            counts = (counts - own[cells].reshape(counts.shape)).clip(0)
        return np.concatenate([np.where(pooled < 0, np.nan, pooled), counts], axis=1)
