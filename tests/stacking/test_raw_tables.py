"""The default booster on text, many levels and embeddings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss

from polymargin import LinearMarginClassifier, MarginBoostClassifier, load
from polymargin.boosting.forest import Forest
from polymargin.explanations import contributions, explain_words
from polymargin.losses import LOSS_NAMES

TOPICS = [["lost", "stolen", "gone"], ["refund", "money", "back"], ["late", "waiting", "where"]]


def draw(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def noisy_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return X, draw(3 * X.to_numpy() @ rng.normal(size=(4, 3)), rng), rng


def messages(n_rows, topics=TOPICS, separator=" "):
    """One word tells the topic, and a number whether it is urgent: six classes in all."""
    rng, filler = np.random.default_rng(0), [f"{a}{b}o" for a in "bcdfgh" for b in "aeiu"]
    topic, amount = rng.integers(3, size=n_rows), rng.normal(size=n_rows)
    words = [rng.permutation([rng.choice(topics[k]), *rng.choice(filler, 5)]) for k in topic]
    X = pd.DataFrame({"message": list(map(separator.join, words)), "amount": amount})
    return X, 2 * topic + (amount > 0)


@pytest.fixture(scope="module")
def text_model():
    X, y = messages(900)
    X["noise"] = np.random.default_rng(1).normal(size=900)
    X.loc[::50, "message"] = None
    return MarginBoostClassifier().fit(X[:600], y[:600]), X, y


def test_text_and_numbers_are_learned_together(text_model):
    model, X, y = text_model
    assert error(model, X[600:], y[600:]) < 0.04
    assert model.feature_importances_[2] < 0.01 < 0.2 < model.feature_importances_[:2].min()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_text_without_spaces_is_learned():
    topics = [["丢失", "被偷"], ["退款", "退钱"], ["延迟", "等待"]]
    rng, filler = np.random.default_rng(0), list("我的你好请问一下今天可以怎么办")
    y = rng.integers(3, size=400)
    texts = ["".join(rng.permutation([rng.choice(topics[k]), *rng.choice(filler, 9)])) for k in y]
    X = pd.DataFrame({"message": texts})
    assert error(MarginBoostClassifier().fit(X[:300], y[:300]), X[300:], y[300:]) == 0


def test_one_deciding_word_is_found_in_long_documents():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(1012)])
    y, chosen = rng.integers(4, size=700), rng.integers(1000, size=(700, 150))
    chosen[np.arange(700), rng.integers(150, size=700)] = 1000 + 3 * y + rng.integers(3, size=700)
    X = pd.DataFrame({"report": [" ".join(row) for row in words[chosen]]})
    assert error(MarginBoostClassifier().fit(X[:500], y[:500]), X[500:], y[500:]) < 0.05


def test_every_way_to_predict_agrees(text_model, tmp_path):
    model, X, y = text_model
    expected = model.margin_vectors(X)
    assert_allclose(expected.sum(axis=1), 0, atol=1e-12)
    assert_allclose(list(model.staged_margin_vectors(X))[-1], expected)
    assert_allclose(model.margin_vectors(X.iloc[1].to_dict()), expected[[1]], atol=1e-6)
    assert_array_equal(model.margin_vectors(pd.concat([X] * 3))[-len(X) :], expected)
    model.save(tmp_path / "text.pm")
    assert_array_equal(load(tmp_path / "text.pm").margin_vectors(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).margin_vectors(X), expected)
    for n_jobs in 1, 3:
        other = MarginBoostClassifier(n_jobs=n_jobs).fit(X[:600], y[:600])
        assert_array_equal(other.margin_vectors(X), expected)


@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_every_loss_takes_text_with_weights_and_costs(loss):
    X, y = messages(600)
    model = MarginBoostClassifier(loss, cost_matrix=1 - np.eye(6), class_weight="balanced")
    model.fit(X[:400], y[:400], np.arange(400) % 3)
    assert error(model, X[400:], y[400:]) < 0.08


def test_validation_rows_and_warm_starts_leave_the_first_stage_alone():
    X, y = messages(700)
    model = MarginBoostClassifier(n_estimators=8, warm_start=True).fit(X[:500], y[:500])
    stage, before = model.model_.stage, model.margin_vectors(X)
    judged = MarginBoostClassifier().fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:])
    assert_array_equal(judged.model_.stage.machines[0].W, stage.machines[0].W)
    best = judged.validation_curve_[:, 1].min()
    assert log_loss(y[500:], judged.predict_proba(X[500:])) == pytest.approx(best, abs=0.01)
    model.set_params(n_estimators=20).fit(X[:500], y[:500])
    assert model.model_.stage is stage
    assert_allclose(list(model.staged_margin_vectors(X))[7], before)
    assert log_loss(y[500:], model.predict_proba(X[500:])) < 0.2


def test_text_that_tells_nothing_gives_no_false_confidence():
    X, y, _ = noisy_rows(3000)
    with_text = X.assign(note=messages(3000)[0]["message"])
    plain, model = (MarginBoostClassifier().fit(t[:1500], y[:1500]) for t in (X, with_text))
    expected = log_loss(y[1500:], plain.predict_proba(X[1500:]))
    assert log_loss(y[1500:], model.predict_proba(with_text[1500:])) < 1.05 * expected
    assert model.feature_importances_[-1] < 0.01


@pytest.mark.parametrize("n_levels", [100, 1000, 5000, 10**9])
def test_a_random_category_costs_nothing(n_levels):
    X, y, rng = noisy_rows(8000)
    wider = X.assign(code=[f"k{code}" for code in rng.integers(n_levels, size=len(X))])
    plain, model = (MarginBoostClassifier().fit(t[:4000], y[:4000]) for t in (X, wider))
    assert isinstance(plain.model_, Forest)
    assert error(model, wider[4000:], y[4000:]) < error(plain, X[4000:], y[4000:]) + 0.005
    assert model.feature_importances_[-1] == 0


@pytest.mark.parametrize("n_classes", [2, 10, 300])
def test_rare_levels_carry_their_label(n_classes):
    codes = np.random.default_rng(0).integers(600, size=4000)
    X, y = pd.DataFrame({"product": [f"p{code}" for code in codes]}), codes % n_classes
    model = MarginBoostClassifier().fit(X[:3000], y[:3000])
    is_known = np.isin(codes[3000:], codes[:3000])
    assert error(model, X[3000:][is_known], y[3000:][is_known]) < 0.02


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_new_level_of_a_column_that_fixed_the_label_falls_back_on_the_others(has_gaps):
    rng = np.random.default_rng(0)
    subject = np.append(rng.integers(80, size=3000), 80 + np.arange(1000))
    y = subject % 4
    X = pd.DataFrame(rng.normal(size=(4000, 4)) + 2.5 * np.eye(4)[y], columns=list("abcd"))
    wider = X.assign(who=[None if k == 0 and has_gaps else f"s{k}" for k in subject])
    plain, model = (MarginBoostClassifier().fit(t[:2000], y[:2000]) for t in (X, wider))
    assert error(model, wider[2000:3000], y[2000:3000]) < 0.005
    assert error(model, wider[3000:], y[3000:]) < error(plain, X[3000:], y[3000:]) + 0.04


@pytest.mark.parametrize("n_levels", [60, 200])
def test_levels_that_matter_only_with_another_column_are_kept(n_levels):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_levels, size=4000), rng.normal(size=4000)
    X, y = pd.DataFrame({"shop": [f"s{c}" for c in codes], "x": x}), (codes % 2 == 0) ^ (x > 0)
    assert error(MarginBoostClassifier().fit(X[:3000], y[:3000]), X[3000:], y[3000:]) < 0.05


def test_many_faint_categories_of_many_levels_add_up():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(40, size=(7000, 60)), rng.normal(size=(60, 40, 3))
    X, y = pd.DataFrame(codes).astype("category"), effects[range(60), codes].sum(1).argmax(1)
    indicators = pd.get_dummies(X, dtype=np.float32).to_numpy()
    peer = LogisticRegression().fit(indicators[:3000], y[:3000]).score(indicators[3000:], y[3000:])
    assert MarginBoostClassifier().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > peer - 0.07


def test_an_embedding_does_as_well_as_a_linear_model():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=2000)
    vectors = rng.normal(size=(10, 100))[y] * 0.3 + rng.normal(size=(2000, 100))
    X = pd.DataFrame({"meaning": list(vectors + 5)})
    model = MarginBoostClassifier().fit(X[:1000], y[:1000])
    peer = RidgeClassifier(alpha=1000).fit(vectors[:1000], y[:1000])
    assert error(model, X[1000:], y[1000:]) < error(peer, vectors[1000:], y[1000:]) + 0.02


@pytest.mark.parametrize("texts", [["a b", "c d"], [None, None, "x", ""], ["same"] * 4])
def test_tiny_text_columns_fit(texts):
    X, y = pd.DataFrame({"note": texts}), np.arange(len(texts)) % 2
    model = MarginBoostClassifier(text_features=["note"]).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert len(texts) > 2 or error(model, X, y) == 0


@pytest.mark.parametrize("kind", [MarginBoostClassifier, LinearMarginClassifier])
def test_a_text_is_one_exact_term_with_the_telling_word_behind_it(kind):
    X, y = messages(500)
    X["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(500) * 7, "h")
    model = kind().fit(X, y)
    found = contributions(model, X[:20])
    assert found.values.shape == (20, 3, 6)
    assert_allclose(found.base + found.values.sum(axis=1), model.margin_vectors(X[:20]), atol=1e-4)
    assert found.shown[3].tolist() == X.iloc[3].tolist()
    for label, row in zip(y, explain_words(model, X[:20]), strict=False):
        words = row["message"]
        assert max(words, key=lambda word: words[word][label]) in TOPICS[label // 2]


def test_words_add_up_to_the_linear_score_of_their_text(text_model):
    model, X, _ = text_model
    stack, rows = model.model_, pd.concat([X[1:4], X[1:4].assign(message=None)])
    offsets = stack.forest.scale * stack.stage.transform(model.schema_.encode(rows)).offsets
    totals = [sum(row["message"].values()) for row in explain_words(model, X[1:4])]
    assert_allclose(totals, offsets[:3] - offsets[3:], atol=1e-4)
    assert explain_words(model, rows[3:4]) == [{"message": {}}]
