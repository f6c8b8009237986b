"""How models of format 1 read rows, kept so that they predict exactly as they did.

They matched spellings loosely in files, but exactly in Python, and took any array for floats.
Levels from an array of bytes were named like "b'oak'".
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polymargin.features.categories import Category
from polymargin.features.cells import Origin
from polymargin.features.frames import Frame, as_floats
from polymargin.features.schema import Schema
from polymargin.storage import storable
from polymargin.tables.spelling import fold

_ZERO_DECIMALS = re.compile(r"^([+-]?\d+)[.,]0+$")


@storable
@dataclass(frozen=True)
class Format1Category(Category):
    def _find(self, text: str, origin: Origin) -> int | None:
        if origin.source is None or text in self.positions:
            return self.positions.get(text, self.positions.get(str(text.encode(errors="replace"))))
        for keep_case in [True] if origin.options.keep_case else [True, False]:
            if (position := self._folded[keep_case].get(_fold(text, keep_case))) is not None:
                return position
        return None

    @cached_property
    def _folded(self) -> list[dict[str, int]]:
        return [
            {_fold(level, keep_case): position for position, level in enumerate(self.levels)}
            for keep_case in (False, True)
        ]


def _fold(text: str, keep_case: bool) -> str:
    return _ZERO_DECIMALS.sub(r"\1", fold(text, keep_case))


@storable
@dataclass(frozen=True)
class Format1Schema(Schema):
    def read(self, X: Any) -> Any:
        is_array = isinstance(X, np.ndarray) and X.dtype.kind in "ium"
        return super().read(as_floats(X) if is_array else X)

    def _with_options(self, frame: Frame) -> Frame:
        return frame
