"""Free text as TF-IDF of word and character n-grams."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.sparse as sp
from numba.cpython.unsafe.numbers import trailing_zeros

from polymargin.features import tokens
from polymargin.runtime.jit import lean_kernel
from polymargin.runtime.threads import run_tasks
from polymargin.storage import check_array, check_indices, storable

MAX_NGRAMS = 2**17
_MAX_ENTRIES = 2**25  # a table with more gives up character n-grams, and then pairs of words
_PAIR_REACH, _CHARACTER_REACH = 256, 256  # further into a document, words alone do better
_COUNTED = 2**23  # about the most n-grams that are counted to choose the vocabulary
_TEXT_BITS = 63 - tokens.KEY_BITS
_BLOCK = 2**15  # characters to a task
_CHARACTERS_PER_WORD = 6
_WORD_MERIT = 4  # where room is short, a word outranks pieces that are so many times as common
_IDF_POWER = 0.7  # in short texts, common words such as "who" and "not" deserve more than at 1


@storable
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The n-grams that are features, most useful first, as the keys that `tokens.cut` gives."""

    keys: np.ndarray
    idf: np.ndarray
    unseen_idf: float
    pair_reach: int
    character_reach: int

    def __post_init__(self) -> None:
        check_array(self.keys, "keys", np.int64, (None,))
        check_indices(self.keys, "a key", 2**tokens.KEY_BITS)
        check_array(self.idf, "idf", np.float32, self.keys.shape)
        check_indices(np.append(self.idf, self.unseen_idf), "idf", 100, start=1)
        check_indices(np.array([self.pair_reach, self.character_reach]), "a reach", 2**31)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name))
            for each in fields(self)
        )

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def learn(cls, texts: list[str], counts: np.ndarray) -> Self:
        """Choose the n-grams of distinct `texts`, which `counts` rows hold."""
        lengths = _lengths(texts)
        reaches = _choose_reaches(lengths, counts)
        order = np.random.default_rng(0).permutation(len(texts))[: 2**_TEXT_BITS]
        n_counted = np.searchsorted(np.cumsum(_entries(lengths, *reaches)[order]), _COUNTED) + 1
        sample = [texts[index][:_COUNTED] for index in order[:n_counted]]
        keys, frequencies = _document_frequencies(tokens.cut(sample, *reaches))
        # A word seen once may be the name of a product; a piece of it seen once adds nothing.
        useful = np.flatnonzero(frequencies > keys % 2)
        merits = (frequencies[useful] - 1) * np.where(keys[useful] % 2, 1, _WORD_MERIT)
        kept = useful[np.argsort(-merits, kind="stable")[:MAX_NGRAMS]]
        idf = (1 + np.log((1 + len(sample)) / (1 + np.append(frequencies[kept], 0)))) ** _IDF_POWER
        return cls(keys[kept], idf[:-1].astype(np.float32), float(idf[-1]), *reaches)

    def transform(self, texts: list[str], threads: int = 1) -> sp.csr_array:
        """Return (1 + log count) x idf, with the words and the characters each of length one.

        Unknown n-grams count towards that length, so a text of few known words says little. The
        characters of a long text have only the length of the share that they are taken from.
        """
        if len(texts) <= 1:
            return self._transform(texts)
        ends = np.flatnonzero(np.diff(np.cumsum(_lengths(texts) + 1) // _BLOCK)) + 1
        blocks = [texts[start:stop] for start, stop in pairwise([0, *ends, len(texts)])]
        return sp.vstack(run_tasks(self._transform, blocks, threads), format="csr")

    def word_shares(self, text: str) -> tuple[list[str], sp.csr_array]:
        """Return the distinct words of a text, folded, and their share in each of its features.

        The shares, of shape (words, features), sum to one for each feature that the text has.
        """
        keys, _, spans = tokens.cut([text], self.pair_reach, self.character_reach, with_spans=True)
        folded = tokens.fold(text)
        words = tokens.cut([text], 0, 0, with_spans=True).spans
        numbers: dict[str, int] = {}
        word_numbers = np.array(
            [numbers.setdefault(folded[start:stop], len(numbers)) for start, stop in words], np.intp
        )
        features = np.empty(len(keys), np.int32)
        _look_up(keys, self._slots, self.keys, features)
        spans, features = spans[features >= 0], features[features >= 0]
        # An n-gram is shared equally by the first and the last word that it touches.
        firsts = np.searchsorted(words[:, 1], spans[:, 0], side="right")
        lasts = np.searchsorted(words[:, 0], spans[:, 1]) - 1
        shares = np.tile(0.5 / np.bincount(features)[features], 2)
        places = word_numbers[np.concatenate([firsts, lasts])], np.tile(features, 2)
        return list(numbers), sp.csr_array((shares, places), shape=(len(numbers), len(self)))

    @cached_property
    def _slots(self) -> np.ndarray:
        """A hash table of feature numbers with linear probing; -1 marks a free slot."""
        slots = np.full(4 << len(self).bit_length(), -1, np.int32)
        waiting, step = np.arange(len(self), dtype=np.int32), 0
        while len(waiting):
            wanted = (self.keys[waiting] // 2 + step) % len(slots)
            is_free = slots[wanted] < 0
            slots[wanted[is_free][::-1]] = waiting[is_free][::-1]  # the commonest wins
            waiting, step = waiting[slots[wanted] != waiting], step + 1
        return slots

    def _transform(self, texts: list[str]) -> sp.csr_array:
        keys, starts, _ = tokens.cut(texts, self.pair_reach, self.character_reach)
        features, values = np.empty(len(keys), np.int32), np.empty(len(keys), np.float32)
        _look_up(keys, self._slots, self.keys, features)
        indptr = np.zeros(len(starts), np.int32)
        scratch = np.zeros(len(self), np.int32), np.zeros(len(self) // 64 + 1, np.int64)
        weights = self.keys, self.idf, float(self.unseen_idf)
        covered = np.minimum(self.character_reach / (_lengths(texts) + 1), 1)
        _weigh(keys, starts, covered, *weights, *scratch, features, values, indptr)
        parts = values[: indptr[-1]].copy(), features[: indptr[-1]].copy(), indptr
        return sp.csr_array(parts, shape=(len(texts), len(self)))


def _lengths(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def _entries(lengths: np.ndarray, pair_reach: int, character_reach: int) -> np.ndarray:
    """Estimate the number of n-grams in texts of these lengths."""
    words = (lengths + np.minimum(lengths, pair_reach)) / _CHARACTERS_PER_WORD
    return words + (tokens.NGRAMS_PER_CHARACTER - 1) * np.minimum(lengths, character_reach)


def _choose_reaches(lengths: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    pairs, characters = _PAIR_REACH, _CHARACTER_REACH
    while pairs > 64 and counts @ _entries(lengths, pairs, characters) > _MAX_ENTRIES:
        if characters:
            characters = characters * 3 // 4
        else:
            pairs = pairs * 3 // 4
    return pairs, characters


def _document_frequencies(ngrams: tokens.Ngrams) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys, and how many texts have each."""
    pairs = ngrams.keys << _TEXT_BITS
    pairs |= np.repeat(np.arange(len(ngrams.indptr) - 1, dtype=np.int32), np.diff(ngrams.indptr))
    pairs.sort()
    keys = pairs[_begins_run(pairs)] >> _TEXT_BITS
    starts = np.flatnonzero(_begins_run(keys))
    return keys[starts], np.diff(starts, append=len(keys))


def _begins_run(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])[: len(values)]


@lean_kernel
def _look_up(keys: np.ndarray, slots: np.ndarray, known: np.ndarray, features: np.ndarray) -> None:
    mask = len(slots) - 1
    for index in range(len(keys)):
        slot = (keys[index] >> 1) & mask
        while slots[slot] >= 0 and known[slots[slot]] != keys[index]:
            slot = (slot + 1) & mask
        features[index] = slots[slot]


@lean_kernel
def _weigh(
    keys: np.ndarray,
    starts: np.ndarray,
    covered: np.ndarray,
    known: np.ndarray,
    idf: np.ndarray,
    unseen_idf: float,
    counts: np.ndarray,
    present: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    indptr: np.ndarray,
) -> None:
    """Turn `features`, one for each key, into the rows of a CSR matrix, in place.

    Reading the bit set `present` gives a row's features in order, faster than sorting them.
    """
    end = 0
    for text in range(len(starts) - 1):
        word_square = character_square = 0.0
        for index in range(starts[text], starts[text + 1]):
            feature = int(features[index])
            if feature >= 0:
                counts[feature] += 1
                present[feature >> 6] |= 1 << (feature & 63)
            elif keys[index] & 1:
                character_square += unseen_idf**2
            else:
                word_square += unseen_idf**2
        for block in range(len(present)):
            while present[block]:
                bits = present[block]
                feature = 64 * block + trailing_zeros(bits)  # type: ignore[call-arg]
                value = idf[feature] * (1 + np.log(counts[feature]) if counts[feature] > 1 else 1)
                is_characters = known[feature] & 1
                character_square += is_characters * value * value
                word_square += (1 - is_characters) * value * value
                features[end], values[end] = feature, value
                present[block], counts[feature] = bits & (bits - 1), 0
                end += 1
        scales = word_square**-0.5, covered[text] * character_square**-0.5
        for index in range(indptr[text], end):
            values[index] *= scales[known[features[index]] & 1]
        indptr[text + 1] = end
