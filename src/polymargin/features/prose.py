"""Telling free text from the names of categories and from identifiers, without the labels."""

import re
from collections import Counter

import numpy as np

from polymargin.features.tokens import IDEOGRAPHS, UNSPACED_LETTERS

_SAMPLE, _PREFIX = 500, 200  # so many texts are looked at, to so many characters
_SENTENCE, _PHRASE = 4, 1.8  # mean numbers of words
_FEW_SENTENCES = 16  # fewer distinct ones are the fixed answers of a form, if they repeat
_FEW_PHRASES = 30

# Without spaces, a word is about two ideographs, five letters or one emoji.
_UNSPACED = f"[{IDEOGRAPHS}]{{2}}|[{UNSPACED_LETTERS}]{{4,5}}|[\u2600-\u27bf\U0001f300-\U0001faff]"
_SPACED_WORD = re.compile(rf"{_UNSPACED}|(?<!\S)\S*?[^\W\d_][^\s{IDEOGRAPHS}{UNSPACED_LETTERS}]*")
_JOINED_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])")  # as in a path or an address


def is_free_text(texts: list[str], counts: np.ndarray) -> bool:
    """Tell whether distinct `texts`, which `counts` rows hold, are best read word by word.

    Sentences are, unless a few of them make up the column. Shorter phrases are if they share
    words and new rows often bring new ones, which a category would know nothing about.
    """
    if len(texts) < 4:
        return False
    if len(texts) > _SAMPLE:  # so many levels are not all repeated equally, unless the rows are
        counts = counts // np.gcd.reduce(counts)
    new_share = np.count_nonzero(counts == 1) / counts.sum()  # the Good-Turing estimate
    sample = [text[:_PREFIX].lower() for text in texts[:: -(-len(texts) // _SAMPLE)]]
    words = [max(_SPACED_WORD.findall(t), _JOINED_WORD.findall(t), key=len) for t in sample]
    length = np.mean([len(found) for found in words])
    if length >= _SENTENCE:
        return bool(len(texts) >= _FEW_SENTENCES or new_share > 0.5)
    if length < _PHRASE or len(texts) < _FEW_PHRASES or new_share < 0.1:
        return False
    # A word in every text is a prefix, as in "order a17", and a word in one is a code.
    uses = Counter(word for found in words for word in set(found))
    shared = sum(count for count in uses.values() if 1 < count < len(sample))
    return shared > 0.2 * uses.total()
