"""Columns of numbers, and of lists of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from polymargin.features.cells import Cells, Origin
from polymargin.features.encoder import Encoder
from polymargin.features.notation import NUMBERS
from polymargin.features.parsing import parse_clock, parse_number
from polymargin.limits import MAX_FEATURES
from polymargin.storage import storable

_PLAIN = float, int, bool, np.float64, np.float32, np.int64, np.bool_
_PERCENT = r"%\s*$"


@storable
@dataclass(frozen=True)
class Number(Encoder):
    """Numbers, truth values, or durations and times of day in seconds."""

    kind = "number"

    decimal: str | None = None  # the mark that training's text had, where that mattered
    separator: str | None = None  # of the file that had it
    is_seconds: bool = False
    largest_percentage: float | None = None  # as a share, if training wrote them with "%"

    def __post_init__(self) -> None:
        if self.decimal not in (None, *NUMBERS.styles):
            raise ValueError(f"unknown decimal mark {self.decimal!r}")

    @classmethod
    def learn(cls, cells: Cells, sample: Cells) -> Self:
        if cells.stored in ("number", "duration"):
            return cls(is_seconds=cells.stored == "duration")
        decimal, largest = NUMBERS.style(cells), None
        if sample.matching(_PERCENT, 1):
            sizes = np.abs(NUMBERS.attempt(sample, decimal)[0])
            largest = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        return cls(decimal, cells.origin.separator if decimal else None, False, largest)

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        # Another separator means another locale, in which training's decimal mark says nothing.
        is_alike = cells.origin.source is None or cells.origin.separator == self.separator
        style = NUMBERS.style(cells, self.decimal if is_alike else None)
        values = NUMBERS.read(cells, style, _parse_seconds if self.is_seconds else None)
        if self.largest_percentage is not None:
            self._refuse_bare_percentages(cells, values)
        return values[:, None]

    def encode_one(self, value: Any, name: str, origin: Origin) -> Sequence[float]:
        is_plain = type(value) in _PLAIN and not math.isinf(value)
        if is_plain and self.largest_percentage is None and not origin.options.missing:
            return (value,)
        return super().encode_one(value, name, origin)

    def _refuse_bare_percentages(self, cells: Cells, values: np.ndarray) -> None:
        """Where training had 12%, a bare 0.1 is a share, but 10 may be 10% or 1000%."""
        sizes = np.abs(values)
        is_doubtful = (sizes > 2 * self.largest_percentage) & (sizes >= 0.5)  # type: ignore[operator]
        if is_doubtful.any():
            spellings = cells.text.spellings
            is_doubtful &= ~cells.text.spread(["%" in text for text in spellings], False, bool)
        if is_doubtful.any():
            raise ValueError(
                f"{cells} held percentages in training, but has {cells.point_to(is_doubtful)}. "
                "Write 10% or 0.1 for a tenth."
            )


def _parse_seconds(text: str, decimal: str) -> float | None:
    number = parse_number(text, decimal)
    return parse_clock(text) if number is None else number


@storable
@dataclass(frozen=True)
class Embedding(Encoder):
    """Lists of `length` numbers, each of which is a feature."""

    kind = "embedding"

    length: int

    def __post_init__(self) -> None:
        if not 0 < self.length <= MAX_FEATURES:
            raise ValueError("the length of an embedding is out of range")

    @property
    def n_levels(self) -> Sequence[int]:
        return [0] * self.length

    def feature_names(self, name: str) -> list[str]:
        return [f"{name}[{place}]" for place in range(self.length)]

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        vectors = cells.values
        if vectors is not None and vectors.ndim == 1 and np.isnan(vectors).all():
            return np.full((len(cells), self.length), np.nan, np.float32)
        if vectors is None or vectors.shape[1:] != (self.length,) or np.isinf(vectors).any():
            raise ValueError(f"{cells} should hold lists of {self.length:,} finite numbers.")
        return vectors
