"""Which spellings of a category or a label stand for the same thing."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import chain

from polymargin.features.cells import Cells
from polymargin.tables.spelling import fold, listing, quote

_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")
_LONGEST_CODE = 3

log = logging.getLogger(__name__)


def is_common(n_rows: int, n_of_leader: int) -> bool:
    """Tell a spelling that people use on purpose from a stray one, beside the commonest."""
    return (n_rows >= 5 and 20 * n_rows >= n_of_leader) or (1 < n_rows >= n_of_leader / 2)


def usual_spellings(
    cells: Cells, counts: Mapping[str, int], if_case_matters: Callable[[list[str]], None]
) -> dict[str, str]:
    """Map each spelling to the commonest of those that mean the same, and note what that merges.

    Values that differ only in letter case stay apart if several are common, as the genotypes AA,
    Aa and aa are. `if_case_matters` is told of them, unless an option has settled it.
    """
    keep_case = cells.origin.options.keep_case
    groups: dict[str, list[str]] = defaultdict(list)
    for spelling in counts:
        groups[fold(spelling, bool(keep_case))].append(spelling)
    usual = {group[0]: _tidy(group[0]) for group in groups.values() if len(group) == 1}
    variants = [_by_case(group) for group in groups.values() if len(group) > 1]
    rivals = [by_case for by_case in variants if keep_case is None and _has_rivals(by_case, counts)]
    # Where most words are written in several ways, that is a habit of whoever typed them.
    words = [by_case for by_case in rivals if len(min(by_case)) > _LONGEST_CODE]
    if len(words) > max(1, len(groups) / 2):
        rivals = [by_case for by_case in rivals if len(min(by_case)) <= _LONGEST_CODE]
    for by_case in rivals:
        if_case_matters(sorted(by_case))
    apart = {min(by_case) for by_case in rivals}
    for by_case in variants:
        for same in by_case.values() if min(by_case) in apart else [list(chain(*by_case.values()))]:
            usual.update(dict.fromkeys(same, _commonest(same, counts)))
    merged = {(_tidy(other), best) for other, best in usual.items() if other != best}
    if pairs := [f"{quote(other)} as {quote(best)}" for other, best in merged if other != best]:
        hint = "" if keep_case else cells.origin.advice(" If case matters, use --keep-case.", "")
        log.info(f"{cells}: merged spellings, reading {listing(sorted(pairs))}.{hint}")
    return usual


def _by_case(group: list[str]) -> dict[str, list[str]]:
    by_case = defaultdict(list)
    for spelling in group:
        by_case[fold(spelling, keep_case=True)].append(spelling)
    return by_case


def _has_rivals(by_case: dict[str, list[str]], counts: Mapping[str, int]) -> bool:
    sizes = sorted(sum(counts[spelling] for spelling in same) for same in by_case.values())
    return len(sizes) > 1 and is_common(sizes[-2], sizes[-1])


def _tidy(spelling: str) -> str:
    return unicodedata.normalize("NFC", spelling.strip())


def _commonest(same: list[str], counts: Mapping[str, int]) -> str:
    totals: Counter[str] = Counter()
    for spelling in sorted(same):
        totals[_tidy(spelling)] += counts[spelling]
    return totals.most_common(1)[0][0]


def matcher(
    known: Sequence[str], keep_case: bool | None, as_codes: bool = True
) -> Callable[[str], int | None]:
    """Return a function that finds which known value a spelling stands for, if just one fits."""
    forms: list[Callable[[str], str]] = [str, partial(fold, keep_case=True)]
    if not keep_case:
        forms.append(fold)
    if as_codes:  # a spreadsheet or pandas reads the code 007 as 7
        forms.append(lambda text: _LEADING_ZEROS.sub("", fold(text, keep_case=True)))

    @cache
    def positions(form: Callable[[str], str]) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for position, key in enumerate(map(form, known)):
            found[key] = None if key in found else position
        return found

    def find(text: str) -> int | None:
        fits = (positions(form).get(form(text)) for form in forms)
        return next((position for position in fits if position is not None), None)

    return find
