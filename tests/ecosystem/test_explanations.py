"""Contributions against the definition of Shapley values, and in shap's plots."""

import itertools
from functools import partial
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import polymargin
from polymargin import KernelMarginClassifier, LinearMarginClassifier
from polymargin.boosting.trees import ABOVE_OR_MISSING, IN_SET
from polymargin.explanations import explain
from polymargin.explanations.sampling import sampled_values

MODELS = {
    "MarginBoostClassifier": {"n_estimators": 6, "max_leaf_nodes": 12},
    "GentleBoostClassifier": {"n_estimators": 3},
    "DiscreteBoostClassifier": {"n_estimators": 6},
    "LinearMarginClassifier": {"standardize": True, "penalty": "l1"},
}


def make(name):
    return getattr(polymargin, name)(**MODELS[name])


def shapley_values(worth, n_features):
    """`worth(known)` is the expected margin vector when those features are known."""
    values = [0] * n_features
    for size in range(n_features):
        for known in map(set, combinations(range(n_features), size)):
            for j in set(range(n_features)) - known:
                values[j] += (worth(known | {j}) - worth(known)) / comb(n_features - 1, size)
    return np.array(values) / n_features


def expected_scores(forest, codes, known):
    """At a split on an unknown feature, go both ways in proportion to the training weight."""
    total = 0
    for start, stop in zip(forest.starts[:-1], forest.starts[1:], strict=True):
        values, covers = forest.values[start:stop].astype(float), forest.covers[start:stop].copy()
        for s in range(stop - start - 1, 0, -1):  # undo the splits, merging leaf s into its parent
            parent, feature, rule, threshold, _ = forest.nodes[start + s].tolist()
            code = int(codes[feature])
            if feature not in known:
                share = covers[s] / (covers[s] + covers[parent])
            elif rule == IN_SET:
                share = int(forest.sets[threshold, code // 32]) >> code % 32 & 1
            else:
                share = code > threshold or (code == 0 and rule == ABOVE_OR_MISSING)
            values[parent] += share * (values[s] - values[parent])
            covers[parent] += covers[s]
        total += values[0]
    return forest.scale * (total - total.mean())


@pytest.mark.parametrize("name", MODELS)
def test_contributions_add_up_to_the_margin_vector(table, new_rows, name):
    model = make(name).fit(*table)
    for X in (new_rows, new_rows[:1]):
        found = explain(model, X)
        assert found.values.shape == (len(X), 4, 4)
        total = found.base_values + found.values.sum(axis=1)
        assert_allclose(total, model.margin_vectors(X), atol=1e-5)


def test_tree_contributions_are_shapley_values(table, new_rows):
    model = make("GentleBoostClassifier").fit(*table)
    forest, X = model.model_, new_rows[:12]
    assert 3 in forest.nodes["feature"]  # the column of 70 levels
    blocks = forest.bins.empty_blocks(len(X), 4)
    forest.bins.encode(model.schema_.encode(X), slice(0, len(X)), np.arange(4), blocks)
    for found, codes in zip(explain(model, X).values, blocks[0].T, strict=False):
        expected = shapley_values(partial(expected_scores, forest, codes), 4)
        assert_allclose(found, expected, atol=1e-5)


def test_the_features_of_a_column_are_one_player_on_top_of_the_first_stage(table, new_rows):
    model = make("MarginBoostClassifier").fit(*table)
    stage, forest = model.model_.stage, model.model_.forest
    X = model.schema_.encode(new_rows[:12])
    features, sources = stage.transform(X).X, stage.sources
    assert sources.tolist() == [0, 1, 2, 3, 3]
    blocks = forest.bins.empty_blocks(len(X), 5)
    forest.bins.encode(features, slice(0, len(X)), np.arange(5), blocks)
    training = model.schema_.encode(table[0])

    def worth(row, codes, known):
        filled = np.where(np.isin(range(4), list(known)), row, training)
        offsets = stage.transform(filled).offsets.mean(axis=0, dtype=float)
        of_trees = expected_scores(forest, codes, np.flatnonzero(np.isin(sources, list(known))))
        return of_trees + forest.scale * offsets

    found = explain(model, new_rows[:12]).values
    for values, row, codes in zip(found, X, blocks[0].T, strict=False):
        assert_allclose(values, shapley_values(partial(worth, row, codes), 4), atol=1e-5)


def test_linear_contributions_are_shapley_values(table, new_rows):
    model, background = make("LinearMarginClassifier").fit(*table), table[0][:50]

    def worth(row, known):
        fixed = {row.index[j]: row.iloc[j] for j in known}
        return model.margin_vectors(background.assign(**fixed)).mean(axis=0)

    for i, found in enumerate(explain(model, new_rows[:2], background).values):
        assert_allclose(found, shapley_values(partial(worth, new_rows.iloc[i]), 4), atol=1e-6)


@pytest.mark.parametrize("name", ["MarginBoostClassifier", "LinearMarginClassifier"])
def test_sparse_rows_of_two_classes_average_to_no_contribution(name):
    X, y = load_iris(return_X_y=True)
    X, y = np.where(X.mean(axis=0) < X, X, 0), y == 2
    model = make(name).fit(X, y)
    found = explain(model, sp.csr_array(X))
    assert_allclose(found.values, explain(model, X).values)
    assert_allclose(found.base_values[0], model.margin_vectors(X).mean(axis=0), atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::PendingDeprecationWarning")
def test_shap_draws_them_with_the_names_of_columns_levels_and_classes(table):
    X, y = table
    of_class = explain(make("LinearMarginClassifier").fit(X, y), X[:30])[:, :, "b"]
    shap.plots.waterfall(of_class[0], show=False)
    ticks = " ".join(label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    assert f"{X['town'][0]} = town" in ticks
    for plot in (shap.plots.bar, shap.plots.beeswarm):
        pyplot.close("all")
        assert {label.get_text() for label in plot(of_class, show=False).get_yticklabels()} == {*X}
    pyplot.close("all")


def test_a_blend_adds_up_and_names_what_is_estimated(full_blend, new_rows):
    with pytest.warns(UserWarning, match="estimated by sampling for .*kernel"):
        found = explain(full_blend, new_rows[:30])
    total = found.base_values + found.values.sum(axis=1)
    assert_allclose(total, full_blend.margin_vectors(new_rows[:30]), atol=1e-4)


def test_sampled_values_are_exact_for_interactions_of_two_players():
    rng = np.random.default_rng(0)
    X, background = rng.normal(size=(70, 5)), rng.normal(size=(3, 5))
    players = np.array([2, 0, 1, 2, 3])

    def function(rows):
        return np.c_[rows[:, 0] * rows[:, 1] + rows[:, 2] ** 2, rows[:, 0] * rows[:, 3]]

    base, values = sampled_values(function, X, background, players, 2)
    expected = np.zeros((70, 4, 2))
    for order in itertools.permutations(range(4)):
        for start in background:
            rows = np.tile(start, (70, 1))
            for player in order:
                expected[:, player] -= function(rows)
                rows[:, players == player] = X[:, players == player]
                expected[:, player] += function(rows)
    assert_allclose(values, expected / (24 * 3), atol=1e-12)
    assert_allclose(base, function(background).mean(axis=0))


def test_refusals():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="KernelMarginClassifier has no exact"):
        explain(KernelMarginClassifier().fit(X, y), X)
    with pytest.raises(ValueError, match="no background"):
        explain(make("MarginBoostClassifier").fit(X, y), X, X)
    wide = LinearMarginClassifier().fit(sp.eye_array(4, 10**5, format="csr"), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="fewer rows"):
        explain(wide, sp.csr_array((10**4, 10**5)))


def test_a_date_is_shown_as_the_clocks_of_training_showed_it():
    when = pd.date_range("2024-09-01", periods=200, freq="D", tz="Europe/Berlin")
    X = pd.DataFrame({"when": when})
    model = polymargin.MarginBoostClassifier(n_estimators=3).fit(X, when.day_of_week == 4)
    assert explain(model, X).display_data[:, 0].tolist() == when.tz_localize(None).tolist()
