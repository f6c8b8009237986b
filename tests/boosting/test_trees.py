"""The fast kernels against naive ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polymargin import MarginBoostClassifier
from polymargin.boosting.fitting import fit_forest
from polymargin.boosting.trees import ABOVE_OR_MISSING, IN_SET
from polymargin.losses import get_loss

ONE_GREEDY_TREE = {
    "n_estimators": 1,
    "trees_per_round": 1,
    "max_features": 1.0,
    "max_samples": 1.0,
    "max_bins": 255,
    "rows_per_threshold": 0,
    "l2_regularization": 0.5,
}


def mixed_table(n_classes, n_levels, n_rows=900):
    """Return two features of numbers and one of categories, labels, and the numbers of levels."""
    rng = np.random.default_rng(n_levels)
    numbers = np.where(rng.random((n_rows, 2)) < 0.15, np.nan, rng.normal(size=(n_rows, 2)))
    levels = rng.integers(n_levels, size=n_rows)
    y = (levels * 7 + (numbers[:, 0] > 0) + rng.integers(2, size=n_rows)) % n_classes
    return np.column_stack([numbers, levels]), y, np.array([0, 0, n_levels])


def forest_of(X, y, n_levels, threads=1, **chosen):
    options = {"n_levels": n_levels, "loss": get_loss("coherence"), "chosen": chosen}
    return fit_forest(X, y, np.ones(len(y)), n_classes=y.max() + 1, threads=threads, **options)[0]


def naive_leaves(forest, tree, matrix):
    bins, leaves = forest.bins, np.zeros(len(matrix), int)
    for leaf, node in enumerate(forest.nodes[forest.starts[tree] : forest.starts[tree + 1]]):
        values = matrix[:, node["feature"]]
        if leaf == 0:
            continue
        if node["rule"] == IN_SET:
            bits = np.unpackbits(forest.sets[node["threshold"]].view(np.uint8), bitorder="little")
            moves = bits[np.nan_to_num(values + 1).astype(int)] == 1
        else:
            edges = np.append(-np.inf, bins.edges[bins.starts[node["feature"]] :])
            moves = values > edges[node["threshold"]]
            moves |= np.isnan(values) & (node["rule"] == ABOVE_OR_MISSING)
        leaves[(leaves == node["parent"]) & moves] = leaf
    return leaves


@pytest.mark.parametrize(
    ("n_classes", "n_levels", "max_leaves"), [(3, 5, 20), (16, 70, 20), (37, 600, 300)]
)
def test_scores_and_covers_match_a_naive_walk(n_classes, n_levels, max_leaves):
    X, y, levels = mixed_table(n_classes, n_levels, n_rows=3000)
    forest = forest_of(X, y, levels, n_estimators=3, max_leaf_nodes=max_leaves, max_samples=1.0)
    assert np.diff(forest.starts).max() == max_leaves
    expected = np.tile(forest.baseline, (len(X), 1))
    for tree, start in enumerate(forest.starts[:-1]):
        leaves = naive_leaves(forest, tree, X)
        expected += forest.values[start + leaves]
        assert_array_equal(np.bincount(leaves), forest.covers[start : forest.starts[tree + 1]])
    assert_allclose(forest.scores(X, 2), expected, atol=1e-5)
    one_by_one = np.vstack([forest.scores(X[i : i + 1], 1) for i in range(40)])
    assert_allclose(one_by_one, expected[:40], atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_stump_takes_the_best_split_and_its_newton_step(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(200, 3)).astype(float)
    X[rng.random(X.shape) < 0.2] = np.nan
    y = (np.nan_to_num(X[:, seed % 3], nan=11 * (seed % 2)) / 4 + rng.random(200)).astype(int)
    model = MarginBoostClassifier(max_leaf_nodes=2, learning_rate=1, **ONE_GREEDY_TREE).fit(X, y)
    baseline = np.tile(model.model_.baseline.astype(float), (200, 1))
    gradient = get_loss("coherence").gradient(baseline, y)

    def step(rows):
        return -gradient[rows].sum(axis=0) / (np.abs(gradient[rows]).sum(axis=0) + 0.5)

    def gain(moves):
        return sum(-gradient[rows].sum(axis=0) @ step(rows) for rows in (moves, ~moves))

    splits = [
        (column > t) | (np.isnan(column) & missing_moves)
        for column in X.T
        for t in range(-1, 12)
        for missing_moves in (False, True)
    ]
    best = max(splits, key=gain)
    expected = baseline + np.where(best[:, None], step(best), step(~best))
    assert_allclose(model.margin_vectors(X), expected - expected.mean(1, keepdims=True), atol=1e-5)


def test_one_split_separates_any_set_of_thousands_of_levels():
    rng = np.random.default_rng(0)
    class_of_level, levels = rng.integers(2, size=3000), np.tile(np.arange(3000), 3)
    X, y = levels[:, None].astype(float), class_of_level[levels]
    forest = forest_of(X, y, np.array([3000]), max_leaf_nodes=2, **ONE_GREEDY_TREE)
    assert_array_equal(forest.scores(X, 1).argmax(axis=1), y)


def test_many_threads_change_nothing():
    alone = forest_of(*mixed_table(5, 40, n_rows=30_000), n_estimators=4)
    shared = forest_of(*mixed_table(5, 40, n_rows=30_000), threads=16, n_estimators=4)
    assert_array_equal(shared.nodes, alone.nodes)
    assert_array_equal(shared.values, alone.values)


@pytest.mark.parametrize("rows_per_leaf", [1, 30])
def test_min_samples_leaf_holds(rows_per_leaf):
    limits = {"min_samples_leaf": rows_per_leaf, "max_leaf_nodes": 99}
    covers = forest_of(*mixed_table(4, 9), n_estimators=3, **limits).covers
    assert rows_per_leaf <= covers.min() < 2 * rows_per_leaf + 5
