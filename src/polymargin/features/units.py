"""Columns that say which rows belong together: a subject's identifier, or the time."""

import numpy as np

from polymargin.features.categories import level_names, present_counts
from polymargin.features.cells import Cells
from polymargin.features.dates import Date
from polymargin.features.notation import DATES, NUMBERS


def group_numbers(cells: Cells) -> np.ndarray:
    """Number the groups from 0. A row without a group is a group of its own."""
    counts = present_counts(cells)
    names = level_names(cells, counts) if cells.values is None else {text: text for text in counts}
    number_of = {name: number for number, name in enumerate(sorted(set(names.values())))}
    of_spellings = [
        number_of[names[text]] if text in names else -1 for text in cells.text.spellings
    ]
    numbers = cells.text.spread(of_spellings, -1, np.intp)
    is_alone = numbers < 0
    numbers[is_alone] = numbers.max() + 1 + np.arange(is_alone.sum())
    return numbers


def time_ranks(cells: Cells) -> np.ndarray:
    """Rank numbers or dates, in any order, from 0."""
    sample = cells.sample(2000)
    if cells.grades:
        rank_of = {grade: rank for rank, grade in enumerate(cells.grades)}
        times = cells.text.spread([rank_of[text] for text in cells.text.spellings], None, float)
    elif np.isfinite(DATES.attempt(sample, None)[0]).any():
        times = Date.learn(cells, sample).moments(cells)
    else:
        times = NUMBERS.attempt(cells, NUMBERS.style(cells))[0]
    if (wrong := ~np.isfinite(times)).any():
        example = cells.point_to(wrong)
        raise ValueError(
            f"{cells} must give each row's time, as a date or a number, not {example}."
        )
    return np.unique(times, return_inverse=True)[1]
