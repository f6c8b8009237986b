"""Columns that name one of several things, in no order or in a declared one."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from polymargin.features.cells import Cells, Origin, spell
from polymargin.features.encoder import Encoder
from polymargin.features.gaps import is_blank, may_be_missing
from polymargin.features.spellings import is_common, matcher, usual_spellings
from polymargin.limits import MAX_CATEGORIES, check_limit
from polymargin.storage import storable
from polymargin.tables.spelling import listing, quote

MOST_GRADES = 64
_MANY_LEVELS = 32

log = logging.getLogger(__name__)


@storable
@dataclass(frozen=True)
class Category(Encoder):
    """A cell's position among the `levels`. One that training did not see is missing.

    A column of many levels and gaps has one more position, for unseen values: they are common
    there, and an unseen name is nothing like no name. `gaps` then lists how gaps were spelled.
    """

    kind = "category"

    levels: list[str]
    aliases: dict[str, str] = field(default_factory=dict)  # training's other spellings of levels
    keep_case: bool = False
    gaps: list[str] | None = None

    def __post_init__(self) -> None:
        check_limit(len(self.levels) + (self.gaps is not None), MAX_CATEGORIES, "levels")
        if not all(
            isinstance(text, str) for text in [*self.levels, *self.aliases, *(self.gaps or ())]
        ):
            raise ValueError("levels must be text")
        if not set(self.aliases.values()) <= set(self.levels):
            raise ValueError("a spelling stands for no level")

    @classmethod
    def learn(
        cls, cells: Cells, least_rows: int = 1, most_levels: int = MAX_CATEGORIES - 1
    ) -> Self:
        """Find the levels that have `least_rows`; of too many, keep the commonest."""
        present = present_counts(cells)
        counts = {text: n for text, n in present.items() if n >= least_rows}
        usual = level_names(cells, counts)
        levels = sorted(set(usual.values()))
        if len(levels) > most_levels:
            totals: Counter[str] = Counter()
            for text, level in usual.items():
                totals[level] += counts[text]
            levels = sorted(sorted(levels, key=lambda level: -totals[level])[:most_levels])
        kept = set(levels)
        aliases = {text: level for text, level in usual.items() if text != level and level in kept}
        gaps = None
        if len(present) > _MANY_LEVELS and sum(present.values()) < cells.counts.sum():
            gaps = sorted({"", *cells.text.spellings} - present.keys())
        return cls(
            levels, dict(sorted(aliases.items())), bool(cells.origin.options.keep_case), gaps
        )

    @property
    def unseen_position(self) -> int | None:
        return None if self.gaps is None else len(self.levels)

    @property
    def n_levels(self) -> Sequence[int]:
        return (len(self.levels) + (self.gaps is not None),)

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of every spelling that training saw."""
        positions = {level: position for position, level in enumerate(self.levels)}
        return positions | {text: positions[level] for text, level in self.aliases.items()}

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        return self._codes(cells)[:, None]

    def encode_one(self, value: Any, name: str, origin: Origin) -> Sequence[float]:
        text = spell(value)
        position = None if text is None else self._find(text, origin)
        return (np.nan if position is None else position,)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_match"}

    @cached_property
    def _match(self) -> Callable[[str], int | None]:
        return matcher(self.levels, self.keep_case)

    def _find(self, text: str, origin: Origin) -> int | None:
        position = self.positions.get(text)
        if position is not None or may_be_missing(text) or is_blank(text, origin.options):
            return position
        if text in (self.gaps or ()):
            return None
        position = self._match(text)
        return self.unseen_position if position is None else position

    def _codes(self, cells: Cells) -> np.ndarray:
        known, origin, spellings = self.positions, cells.origin, cells.text.spellings
        found = [known[text] if text in known else self._find(text, origin) for text in spellings]
        return cells.text.spread(found, None, np.float32)


@storable
@dataclass(frozen=True)
class Grade(Category):
    """Levels in a declared order, in thermometer code: one feature for each step up.

    So a level that training lacked lies between its neighbours, for trees and for linear machines.
    """

    @property
    def n_levels(self) -> Sequence[int]:
        return [0] * (len(self.levels) - 1)

    def feature_names(self, name: str) -> list[str]:
        return [f"{name}>={level}" for level in self.levels[1:]]

    def encode(self, cells: Cells, threads: int = 1) -> np.ndarray:
        return self._steps(self._codes(cells)[:, None])

    def encode_one(self, value: Any, name: str, origin: Origin) -> Sequence[float]:
        return self._steps(np.array(super().encode_one(value, name, origin))).tolist()

    def _steps(self, ranks: np.ndarray) -> np.ndarray:
        return (ranks - np.arange(len(self.levels) - 1, dtype=np.float32)).clip(0, 1)


def level_names(cells: Cells, counts: dict[str, int]) -> dict[str, str]:
    """Map each spelling to its level. Declared levels stay as they are."""
    if cells.stored == "category":
        return {text: text for text in counts}
    return usual_spellings(cells, counts, _note_kept_apart(cells))


def present_counts(cells: Cells) -> dict[str, int]:
    """Count the rows of each spelling that is not missing.

    Text such as "NA" is missing, unless another kind of gap is common too: then each says
    something of its own, as North America does beside empty cells.
    """
    options, (*sizes, n_blank) = cells.origin.options, cells.counts.tolist()
    counts = {text: n for text, n in zip(cells.text.spellings, sizes, strict=True) if n}
    for text in [text for text in counts if is_blank(text, options)]:
        n_blank += counts.pop(text)
    if cells.stored == "category":
        return counts
    has_plus = "+" in counts
    markers = [text for text in counts if may_be_missing(text, has_plus)]
    if 0 < counts.get("None", 0) < n_blank and not is_common(counts["None"], n_blank):
        del counts["None"]  # Python's own word, strayed in among the gaps
    leader = max([n_blank, *(counts[text] for text in markers)])
    common = [text for text in markers if counts[text] >= 5 and is_common(counts[text], leader)]
    n_kinds = len({text.strip().lower() for text in common}) + is_common(n_blank, leader)
    for text in markers:
        if n_kinds < 2 or text not in common:
            del counts[text]
    return counts


def _note_kept_apart(cells: Cells) -> Callable[[list[str]], None]:
    def note(values: list[str]) -> None:
        if cells.name not in cells.origin.noted:
            cells.origin.noted.add(cells.name)
            hint = cells.origin.advice(" If they mean the same, use --merge-case.", "")
            log.info(f"{cells}: keeping {listing(map(quote, values))} apart.{hint}")

    return note
