"""Cutting texts into hashed n-grams of words and of characters, in any script.

A word is a run of letters and digits. A punctuation mark, a symbol and a character of a script
that is written without spaces each count as a word, so there pairs of words are pairs of
characters. Character n-grams are taken between spaces, and include the space on either side.

The keys of n-grams are saved in models: a change to them is a change of the model format.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from polymargin.runtime.jit import lean_kernel

KEY_BITS = 44  # the lowest one is set for n-grams of characters
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # and kana
UNSPACED_LETTERS = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai to Tibetan, Burmese, Khmer

_SHORTEST, _LONGEST = 2, 5  # characters in an n-gram
NGRAMS_PER_CHARACTER = _LONGEST - _SHORTEST + 1

_SPACE, _LETTER, _SINGLE = 1, 2, 3
_UNSPACED = re.compile(f"[{IDEOGRAPHS}{UNSPACED_LETTERS}]")
_KINDS = np.zeros(0x110000, np.uint8)  # of each code point; filled in as they are met
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_WORD, _CHARACTERS, _SHIFT = np.uint64(1), np.uint64(2), np.uint64(64 - KEY_BITS + 1)


class Ngrams(NamedTuple):
    """The n-grams of some texts, repeats included. Text `i` has those in `indptr[i:i + 2]`."""

    keys: np.ndarray
    indptr: np.ndarray
    spans: np.ndarray  # (n, 2): where each lies in its folded text; empty unless asked for


def fold(text: str) -> str:
    """Remove the differences of case, width and composition."""
    return unicodedata.normalize("NFKC", text).casefold()


def cut(
    texts: list[str], pair_reach: int, character_reach: int, with_spans: bool = False
) -> Ngrams:
    """Return every word, and the longer n-grams that start within so many characters."""
    folded = [f" {fold(text)} " for text in texts]
    points = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), np.uint32)
    lengths = np.fromiter(map(len, folded), np.int64, len(folded))
    room = 2 * len(points) + NGRAMS_PER_CHARACTER * np.minimum(lengths, character_reach).sum()
    keys, indptr = np.empty(room, np.int64), np.zeros(len(texts) + 1, np.int64)
    spans = np.empty((room if with_spans else 0, 2), np.int64)
    _cut(points, _kinds_of(points), lengths, pair_reach, character_reach, keys, indptr, spans)
    return Ngrams(keys[: indptr[-1]], indptr, spans[: indptr[-1]])


def _kinds_of(points: np.ndarray) -> np.ndarray:
    kinds = _KINDS.take(points)
    if kinds.all():
        return kinds
    for point in np.unique(points[kinds == 0]).tolist():
        category = unicodedata.category(chr(point))
        if category[0] == "Z" or category == "Cc":
            _KINDS[point] = _SPACE
        else:
            is_letter = category[0] in "LMN" and not _UNSPACED.match(chr(point))
            _KINDS[point] = _LETTER if is_letter else _SINGLE
    return _KINDS.take(points)


@lean_kernel
def _cut(
    points: np.ndarray,
    kinds: np.ndarray,
    lengths: np.ndarray,
    pair_reach: int,
    character_reach: int,
    keys: np.ndarray,
    indptr: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill `keys`, `indptr` and `spans`. Each text begins and ends with a space."""

    def extend(state: np.uint64, item: int | np.uint64) -> np.uint64:
        bits = (state ^ np.uint64(item)) * _MULTIPLIER
        return (bits ^ (bits >> np.uint64(32))) * _MULTIPLIER

    def emit(count: int, state: np.uint64, flag: int, start: int, stop: int) -> int:
        keys[count] = 2 * np.int64(state >> _SHIFT) + flag
        if len(spans):
            spans[count, 0], spans[count, 1] = start, stop
        return count + 1

    count = first = 0
    for text in range(len(lengths)):
        last = first + lengths[text] - 1
        previous, previous_start = _WORD, 0  # the first word pairs with the start of the text
        at = first + 1
        while at < last:
            start, at = at, at + 1
            if kinds[start] == _SPACE:
                continue
            word = extend(_WORD, points[start])
            while kinds[start] == _LETTER and kinds[at] == _LETTER:
                word, at = extend(word, points[at]), at + 1
            count = emit(count, word, 0, start - first - 1, at - first - 1)
            if start - first <= pair_reach:
                pair = extend(extend(_WORD, previous), word)
                count = emit(count, pair, 0, previous_start, at - first - 1)
            previous, previous_start = word, start - first - 1
        for start in range(first, min(last, first + character_reach)):
            if kinds[start] == _SPACE and kinds[start + 1] == _SPACE:
                continue
            state = _CHARACTERS
            for at in range(start, start + _LONGEST):
                is_space = kinds[at] == _SPACE
                state = extend(state, 32 if is_space else points[at])
                if at - start + 1 >= _SHORTEST:
                    count = emit(count, state, 1, start - first - 1, at - first)
                if is_space and at > start:
                    break
        indptr[text + 1], first = count, last + 1
