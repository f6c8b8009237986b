"""What the encoder of every kind of column offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from polymargin.features.cells import Cells, Origin
from polymargin.features.sources import cells_of
from polymargin.storage import storable


class Encoder(ABC):
    """A frozen, `@storable` dataclass that holds what training saw of one column."""

    kind: ClassVar[str]

    @property
    def n_levels(self) -> Sequence[int]:
        """The number of levels of each feature that the column becomes; 0 for a number."""
        return (0,)

    def feature_names(self, name: str) -> list[str]:
        return [name]

    @abstractmethod
    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray | sp.csr_array:
        """Return the features, of shape (rows, features)."""

    def encode_one(self, value: Any, name: str, origin: Origin) -> Sequence[float]:
        """Return the features of one cell. Encoders override this to skip arrays where they can."""
        return self.encode(cells_of([value], name, origin))[0]  # type: ignore[return-value]


@storable
@dataclass(frozen=True)
class Unused(Encoder):
    """A column that nothing can be learned from. It becomes a feature that is always zero."""

    kind = "unused"

    reason: str
    holds_text: bool = False

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        return np.zeros((len(cells), 1), np.float32)

    def encode_one(self, value: Any, name: str, origin: Origin) -> Sequence[float]:
        return (0.0,)
