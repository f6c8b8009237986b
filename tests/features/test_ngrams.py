import re
import uuid
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from polymargin.features import ngrams
from polymargin.features.ngrams import Vocabulary
from polymargin.features.prose import is_free_text

WORDS = ["card", "lost", "a", "refund", "late", "überweisung", "счёт", "fee", "top", "up", "x9"]


def sentences(n, words=WORDS, separator=" ", lengths=(4, 12)):
    rng = np.random.default_rng(0)
    return sorted({separator.join(rng.choice(words, rng.integers(*lengths))) for _ in range(n)})


def learn(texts):
    return Vocabulary.learn(texts, np.ones(len(texts), int))


def naive_ngrams(text):
    words = re.findall(r"\w+|\S", text)
    pieces = [f" {chunk} " for chunk in text.split()]
    return (
        Counter([(word,) for word in words] + list(zip(["", *words], words, strict=False))),
        Counter(p[i : i + n] for p in pieces for n in range(2, 6) for i in range(len(p) - n + 1)),
    )


def test_inner_products_are_those_of_tf_idf_by_the_formula():
    texts = [*sentences(40), "lost,  card?!", "", " \t"]
    asked = [*texts, "an unseen card card"]
    expected = np.zeros((len(asked), len(asked)))
    for part, least in enumerate([1, 2]):
        uses = Counter(ngram for text in texts for ngram in naive_ngrams(text)[part])
        known = [ngram for ngram in uses if uses[ngram] >= least]
        idf = 1 + np.log((1 + len(texts)) / (1 + np.array([uses[ngram] for ngram in known])))
        idf, rows = idf**0.7, []
        for text in asked:
            found = naive_ngrams(text)[part]
            row = idf * [1 + np.log(found[ngram]) if found[ngram] else 0 for ngram in known]
            unseen = sum(count for ngram, count in found.items() if uses[ngram] < least)
            square = row @ row + unseen * (1 + np.log(1 + len(texts))) ** 1.4
            rows.append(row / np.sqrt(square or 1))
        expected += np.array(rows) @ np.array(rows).T
    matrix = learn(texts).transform(asked)
    assert matrix.dtype == np.float32
    assert matrix.has_canonical_format
    np.testing.assert_allclose((matrix @ matrix.T).toarray(), expected, atol=1e-5)


def test_blocks_threads_and_single_rows_agree():
    texts = sentences(2000)
    vocabulary = learn(texts)
    matrix = vocabulary.transform(texts, threads=3)
    for row in 0, 777, len(texts) - 1:
        assert (vocabulary.transform([texts[row]]) != matrix[[row]]).nnz == 0
    assert vocabulary.transform([]).shape == (0, len(vocabulary))


def test_case_width_and_composition_do_not_matter_and_any_string_is_read():
    vocabulary = learn(sentences(40))
    matrix = vocabulary.transform(["überweisung fee", "U\u0308BERWEISUNG\n\uff26ee", "\ud800\0"])
    assert (matrix[[0]] != matrix[[1]]).nnz == 0
    assert matrix[[0]].nnz > 10
    assert matrix[[2]].nnz == 0
    assert learn([""]).transform(["a"]).shape == (1, 0)


def test_scripts_without_spaces_share_features_where_they_share_words():
    matrix = learn(["我的卡丢了", "卡丢了怎么办", "退款"]).transform(
        ["昨天卡丢了", "卡丢了吗", "退款"]
    )
    products = (matrix @ matrix.T).toarray()
    assert products[0, 1] > 0.1
    assert products[0, 2] == 0


def test_many_rows_get_fewer_entries_each(monkeypatch):
    texts = sentences(200)
    monkeypatch.setattr(ngrams, "MAX_NGRAMS", 100)
    vocabulary = Vocabulary.learn(texts, np.full(len(texts), 5000))
    assert len(vocabulary) == 100
    assert 0 < 5000 * vocabulary.transform(texts).nnz <= 2**25


def test_words_share_out_each_feature_of_their_text():
    vocabulary, text = learn(sentences(40)), " Lost card, lost  fee zzz"
    words, shares = vocabulary.word_shares(text)
    assert words == ["lost", "card", ",", "fee", "zzz"]
    np.testing.assert_allclose(shares.sum(axis=0), vocabulary.transform([text]).toarray()[0] > 0)
    assert shares[[4]].nnz == 0
    assert shares[[3]].toarray()[0, vocabulary.transform(["fee"]).indices].sum() > 10
    assert vocabulary.word_shares("")[0] == []


def test_a_vocabulary_checks_itself():
    vocabulary = learn(sentences(5))
    for change in {"idf": vocabulary.idf[1:]}, {"keys": -vocabulary.keys}, {"character_reach": -1}:
        with pytest.raises(ValueError, match=r"must be|out of range"):
            replace(vocabulary, **change)


@pytest.mark.parametrize(
    ("texts", "repeats", "expected"),
    [
        (sentences(300), 1, True),
        (sentences(8), 1, True),
        (sentences(60), 50, True),
        (sentences(300, lengths=(1, 4)), 1, True),
        (sentences(300, [f"w{i}" for i in range(900)]), 1, True),
        (sentences(300, ["我的", "银行卡", "丢了", "退款", "怎么办"], ""), 1, True),
        (sentences(300, ["บัตร", "ของฉัน", "หายไป", "คืนเงิน", "อย่างไร"], ""), 1, True),
        (sentences(300, separator="/"), 1, True),
        (sentences(300, list("😀😡🚗🍕☕")), 1, True),
        (sentences(5), 100, False),
        (sentences(300, lengths=(2, 4)), 30, False),
        (sentences(300, list("北京上海广州深圳"), "", (2, 4)), 1, False),
        ([str(uuid.uuid5(uuid.NAMESPACE_DNS, str(i))) for i in range(2000)], 1, False),
        ([f"order a{i}" for i in range(2000)], 1, False),
        ([f"INV-2024-{i:05}" for i in range(2000)], 1, False),
        ([f"+44 20 {i} {i + 7}" for i in range(2000)], 1, False),
    ],
)
def test_free_text_is_told_from_categories_and_identifiers(texts, repeats, expected):
    assert is_free_text(texts, np.full(len(texts), repeats)) is expected
