"""Noticing the columns of a file that have clearly moved since training."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import betainc

from polymargin.features import Schema
from polymargin.features.categories import Category
from polymargin.features.frames import Matrix
from polymargin.features.gaps import is_blank, may_be_missing
from polymargin.features.profile import ColumnProfile, column_values, is_outside
from polymargin.tables.options import ReadOptions
from polymargin.tables.spelling import listing, quote
from polymargin.tables.table import Table

_FALSE_ALARMS = 0.001  # the share of files like the training one that may get a note
_LEAST_RISE, _LEAST_ODDS_RATIO = 0.05, 3  # in a long file even a trifling change is significant
_VARYING = 0.8  # a column varies if no value has this share of its rows
_STRAY = 0.001  # a share of unseen levels that any column may have
_MOST_NOTES, _MOST_LEVELS = 10, 1000

log = logging.getLogger(__name__)


class Drift:
    """Counts unusual cells block by block, and then judges the whole file.

    Without a `profile`, as in a model of format 1, it can only tell unseen levels.
    """

    def __init__(self, schema: Schema, profile: ColumnProfile | None, options: ReadOptions) -> None:
        self.schema, self.profile, self.options = schema, profile, schema.file.complete(options)
        self.n_rows = 0
        self.n_outside, self.n_unknown = np.zeros((2, schema.n_columns), np.int64)
        self.first, self.is_stuck = np.empty(0), np.ones(schema.n_columns, bool)
        self.n_unseen: Counter[int] = Counter()
        self.unseen: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, X: Matrix, table: Table | None) -> None:
        """Count a block of features, given with the cells that they were read from."""
        if not X.shape[0] or (sp.issparse(X) and not self.schema.encoders):
            return
        values = column_values(self.schema, X)
        is_unknown = np.isnan(values)
        self.first = self.first if self.n_rows else values[0].copy()
        self.is_stuck &= (values == self.first).all(axis=0)
        self.n_rows += len(values)
        self.n_unknown += is_unknown.sum(axis=0)
        if self.profile:
            self.n_outside += is_outside(values, self.profile.ranges).sum(axis=0)
        for position in self.schema.levels:
            if table and self.schema.names and is_unknown[:, position].any():
                cells = table.text(table.locate([self.schema.name(position)])[0])
                self._add_unseen(position, cells.filter(is_unknown[:, position]).to_list())

    def note(self) -> None:
        """Log each column that has moved, those with the most rows first."""
        found = sorted(self._findings(), key=lambda finding: -finding[0]) if self.n_rows else []
        names = [quote(self.schema.name(position)) for _, position, _ in found]
        for name, (n_rows, _, what) in zip(names, found[:_MOST_NOTES], strict=False):
            log.info(f"Column {name} has moved: {_percent(n_rows / self.n_rows)} of rows {what}.")
        if rest := list(dict.fromkeys(names[_MOST_NOTES:])):
            log.info(f"These have moved too: {listing(rest, _MOST_NOTES)}.")

    def _add_unseen(self, position: int, cells: list[str | None]) -> None:
        levels = self.unseen[position]
        for text, n_rows in Counter(cells).items():
            if text and not (may_be_missing(text) or is_blank(text, self.options)):
                self.n_unseen[position] += n_rows
                if text in levels or len(levels) < _MOST_LEVELS:
                    levels[text] += n_rows

    def _findings(self) -> Iterator[tuple[int, int, str]]:
        """Yield a number of rows, their column, and what is unusual about them."""
        profile, schema = self.profile, self.schema
        is_emptier = np.zeros(schema.n_columns, bool)
        if profile:
            is_beyond = self._has_risen(self.n_outside, profile.outside, profile)
            for at in np.flatnonzero(is_beyond).tolist():
                if (kind := schema.encoder(at).kind) in ("number", "date"):
                    low, high = (_spell(end, kind) for end in profile.ranges[at])
                    before = f"against {_percent(profile.outside[at])} in training"
                    yield self.n_outside[at], at, f"lie outside {low} to {high}, {before}"
            yield from self._stuck(profile)
            is_emptier = self._has_risen(self.n_unknown, profile.unknown, profile)
            for at in np.flatnonzero(is_emptier).tolist():
                if (n_gaps := self.n_unknown[at] - self.n_unseen[at]) > self.n_unseen[at]:
                    what = (
                        "have no known word" if schema.encoder(at).kind == "text" else "are empty"
                    )
                    yield n_gaps, at, f"{what}, against {_percent(profile.unknown[at])} in training"
        for at, n_unseen in self.n_unseen.items():
            is_chief = is_emptier[at] and 2 * n_unseen >= self.n_unknown[at]
            is_expected = profile and (profile.is_open[at] or n_unseen < _STRAY * self.n_rows)
            if is_chief or not is_expected:
                shown = listing(quote(text) for text, _ in self.unseen[at].most_common()[:4])
                more = " and others" if len(self.unseen[at]) > 4 else ""
                yield n_unseen, at, f"have values that training did not see: {shown}{more}"

    def _stuck(self, profile: ColumnProfile) -> Iterator[tuple[int, int, str]]:
        """Find the columns that varied in training, and now have one value in every row."""
        schema, first = self.schema, self.first
        is_unlikely = profile.commonest ** (self.n_rows - 1) < _FALSE_ALARMS / len(first)
        is_stuck = self.is_stuck & is_unlikely & (profile.commonest < _VARYING)
        for at in np.flatnonzero(is_stuck).tolist():
            encoder = schema.encoder(at)
            if encoder.kind == "number":  # one date is natural in a day's file
                yield self.n_rows, at, f"have the one value {_spell(first[at], 'number')}"
            elif type(encoder) is Category:
                yield self.n_rows, at, f"have the one value {quote(encoder.levels[int(first[at])])}"

    def _has_risen(
        self, counts: np.ndarray, before: np.ndarray, profile: ColumnProfile
    ) -> np.ndarray:
        """Tell where a share of rows has risen by much, and by more than chance.

        If nothing has changed, unusual cells fall to the file and to training's sample in
        proportion to their sizes: a binomial test, with Bonferroni's correction.
        """
        now, share_of_file = counts / self.n_rows, self.n_rows / (self.n_rows + profile.n_rows)
        chance = betainc(counts.clip(min=1), before * profile.n_rows + 2, share_of_file)
        return (
            (chance < _FALSE_ALARMS / (2 * len(counts)))
            & (now >= before + _LEAST_RISE)
            & (now * (1 - before) >= _LEAST_ODDS_RATIO * before * (1 - now))
        )


def _spell(value: float, kind: str) -> str:
    return str(np.datetime64(int(value // 86_400), "D")) if kind == "date" else f"{value:.6g}"


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")
