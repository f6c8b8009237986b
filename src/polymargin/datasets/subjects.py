"""Columns that suggest a harder test than random rows: new subjects, or later dates."""

import re
from typing import NamedTuple

import numpy as np

from polymargin.datasets.dataset import Dataset
from polymargin.features.inference import IDENTIFIER_NAME

_SUBJECT_NAME = re.compile(
    r"(?i)(subject|patient|participant|person|user|customer|speaker|writer|animal|mouse|specimen"
    r"|household|device|session|recording|batch|group)[\W_]?(no|nr|number|name|code)?"
)
_SERIAL_NAME = re.compile(r"\D{1,20}\d+|[\da-fA-F-]{16,}")  # as in "P017", or a hash
_FEWEST_SUBJECTS, _FEWEST_UNNAMED = 3, 10
_PURE = 0.97  # the agreement at which a column fixes the label


class Subjects(NamedTuple):
    column: str
    groups: np.ndarray
    is_named: bool  # whether the column says that it identifies something


def find_subjects(data: Dataset, y: np.ndarray) -> Subjects | None:
    """Return the likeliest repeated identifier: above all, one that fixes the label."""
    schema, found = data.X.schema, []
    for position, name in enumerate(schema.names or ()):
        kind, levels = schema.encoder(position).kind, schema.levels.get(position, [])
        if kind not in ("number", "category") or (
            levels and not schema.n_levels[schema.starts[position]]
        ):
            continue
        values = _first_feature(data, position)
        is_gap = np.isnan(values)
        if is_gap.mean() > 0.5 or (values[:100] % 1 > 0).any():
            continue
        groups = np.unique(values, return_inverse=True)[1]
        n_subjects = len(np.unique(groups[~is_gap]))
        if not _FEWEST_SUBJECTS <= n_subjects <= 0.75 * len(y):
            continue
        has_name = bool(IDENTIFIER_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))
        is_many = n_subjects >= max(_FEWEST_UNNAMED, 2 * (y.max() + 1))
        has_serials = is_many and bool(levels) and all(map(_SERIAL_NAME.fullmatch, levels))
        is_named, agreement = has_name or has_serials, _agreement(groups, y) if is_many else 0
        if is_named or agreement >= _PURE:
            groups[is_gap] = groups.max() + 1 + np.arange(is_gap.sum())
            rank = is_named, round(agreement, 1), has_name, bool(levels), n_subjects
            found.append((rank, Subjects(name, groups, is_named)))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def find_times(data: Dataset) -> tuple[str, np.ndarray] | None:
    """Return the name and the ranks of the date column with the fewest gaps, which come first."""
    schema = data.X.schema
    dates = {
        schema.name(position): _first_feature(data, position)
        for position, encoder in schema.encoders.items()
        if encoder.kind == "date"
    }
    if not dates:
        return None
    name = min(dates, key=lambda name: np.isnan(dates[name]).sum())
    return name, np.unique(np.nan_to_num(dates[name], nan=-np.inf), return_inverse=True)[1]


def _first_feature(data: Dataset, column: int) -> np.ndarray:
    values = data.X.matrix[:, [data.X.schema.starts[column]]]
    return (values if isinstance(values, np.ndarray) else values.toarray())[:, 0]


def _agreement(groups: np.ndarray, y: np.ndarray) -> float:
    """Return how far beyond chance a row has the label of its group's first row: Cohen's kappa."""
    firsts = np.unique(groups, return_index=True)[1]
    n_differing = np.count_nonzero(y != y[firsts][groups])
    by_chance = (1 - ((np.bincount(y) / len(y)) ** 2).sum()) * (len(y) - len(firsts))
    return max(float(1 - n_differing / by_chance), 0.0) if by_chance else 0.0
