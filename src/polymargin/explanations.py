"""What each feature adds to each class's score, as Shapley values."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from polymargin.boosting.branches import NO_SET, Branches, branches_of
from polymargin.boosting.forest import Forest
from polymargin.estimators.base import MarginClassifier
from polymargin.extras import needs_extra
from polymargin.features import Matrix, Schema
from polymargin.features.design import Design
from polymargin.limits import MAX_CONTRIBUTIONS, check_limit
from polymargin.linear.model import LinearModel
from polymargin.linear.penalty import centred
from polymargin.runtime.threads import slices

with needs_extra("explain"):
    import shap

_LEAF_VISITS_AT_ONCE = 2**20  # keeps shap's calls short, so that Ctrl-C is heard


def explain(estimator: MarginClassifier, X: Any, background: Any = None) -> shap.Explanation:
    """Split the margin vectors of a boosted or linear model among the columns of `X`.

    `values` has shape (rows, features, classes), and `base_values + values.sum(axis=1)` is
    `estimator.margin_vectors(X)`. A column of categories counts as one feature.

    Trees are compared with their training rows. A linear model is compared with the mean of
    `background`; without it, with each number's training mean and all levels of a category alike.
    """
    if not isinstance(estimator, MarginClassifier):
        raise TypeError(f"Expected a polymargin estimator; got a {type(estimator).__name__}.")
    matrix = estimator._encode(X)
    model, schema = estimator.model_, estimator.schema_
    if not isinstance(model, Forest | LinearModel):
        raise ValueError(
            f"A {type(estimator).__name__} has no exact contributions; boosted and linear models "
            "do. For an estimate, use shap.Explainer(estimator.margin_vectors, background)."
        )
    n_values = matrix.shape[0] * model.n_features * model.n_classes
    check_limit(n_values, MAX_CONTRIBUTIONS, "contributions", "Explain fewer rows at a time.")
    rows = (matrix.toarray() if isinstance(matrix, sp.csr_array) else matrix).astype(np.float64)
    if isinstance(model, LinearModel):
        reference = None if background is None else estimator._encode(background)
        base, values = _of_linear_model(model, rows, reference)
    elif background is None:
        base, values = _of_forest(model, rows)
    else:
        raise ValueError("Trees take no background: they are compared with their training rows.")
    return shap.Explanation(
        values,
        base_values=np.tile(base, (len(rows), 1)),
        data=rows,
        display_data=_with_level_names(rows, schema),
        feature_names=[schema.name(position) for position in range(schema.n_features)],
        output_names=[str(label) for label in estimator.classes_],
    )


def _with_level_names(rows: np.ndarray, schema: Schema) -> np.ndarray | None:
    if not schema.levels:
        return None
    shown = rows.astype(object)
    for position, levels in schema.levels.items():
        shown[:, position] = np.array(["(missing)", *levels], object)[_codes(rows[:, position])]
    return shown


def _codes(positions: np.ndarray) -> np.ndarray:
    """Number categories from 1, with 0 for missing, as the trees do."""
    return np.nan_to_num(positions + 1).astype(np.intp)


def _of_linear_model(
    model: LinearModel, rows: np.ndarray, background: Matrix | None
) -> tuple[np.ndarray, np.ndarray]:
    """A feature contributes its terms of the score, less what they are at the reference."""
    design, coefficients = model.design, centred(model.coefficients)
    means = _reference_means(design, background)
    usual = np.add.reduceat(means[:, None] * coefficients, design.starts[:-1])
    cells = sp.coo_array(design.transform(rows))
    features = np.searchsorted(design.starts, cells.col, side="right") - 1
    values = np.tile(-usual, (len(rows), 1, 1))
    values[cells.row, features] += cells.data[:, None] * coefficients[cells.col]
    return centred(model.intercept[None])[0] + usual.sum(axis=0), values


def _reference_means(design: Design, background: Matrix | None) -> np.ndarray:
    """Return the mean of each of the design's columns, from which contributions are measured."""
    if background is not None:
        return design.transform(background).astype(np.float64).mean(axis=0)
    is_category = design.n_levels > 0
    per_feature = np.where(is_category, 1 / design.n_levels.clip(1), design.fills)
    means = per_feature.repeat(design.n_levels + 1)
    means[design.starts[1:][is_category] - 1] = 0  # the indicators of missing values
    return means


def _of_forest(forest: Forest, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run shap's tree algorithm, which knows cuts on numbers but not large sets of categories.

    All that it asks of a split is which way the row goes. So rows with the same categories are
    explained together, with the cut of each split on a set moved to plus or minus infinity.
    """
    trees = list(branches_of(forest))
    explainer = shap.TreeExplainer({"trees": [_for_shap(tree, forest) for tree in trees]})
    baseline = centred(forest.scale * forest.baseline[None].astype(np.float64))[0]
    base, nodes = baseline + explainer.expected_value, explainer.model

    sets = np.full(nodes.features.shape, NO_SET)
    for number, tree in enumerate(trees):
        sets[number, : len(tree.sets)] = tree.sets
    on_sets = np.nonzero(sets != NO_SET)
    left, right = nodes.children_left[on_sets], nodes.children_right[on_sets]
    columns, column_of_split = np.unique(nodes.features[on_sets], return_inverse=True)
    patterns, pattern_of_row = np.unique(_codes(rows[:, columns]), axis=0, return_inverse=True)

    values = np.empty((*rows.shape, forest.n_classes))
    for number, pattern in enumerate(patterns):
        codes = pattern[column_of_split]
        goes_right = (forest.sets[sets[on_sets], codes // 32] >> codes % 32) & 1
        nodes.thresholds[on_sets] = np.where(goes_right, -np.inf, np.inf)
        nodes.children_default[on_sets] = np.where(goes_right, right, left)
        alike = np.flatnonzero(pattern_of_row == number)
        for part in slices(len(alike), _LEAF_VISITS_AT_ONCE // len(forest.nodes) + 1):
            values[alike[part]] = explainer.shap_values(rows[alike[part]], check_additivity=False)
    return base, values


def _for_shap(tree: Branches, forest: Forest) -> dict[str, np.ndarray]:
    """Lay a tree out as shap's custom models do: an entry for each node, and -1 where none fits."""
    n_splits = len(tree.left)
    # shap divides by the covers, and a leaf's can be too small for a float32.
    covers = np.append(np.empty(n_splits), forest.covers[tree.leaves].clip(min=1e-37))
    for split in reversed(range(n_splits)):
        covers[split] = covers[tree.left[split]] + covers[tree.right[split]]
    values = centred(forest.scale * forest.values[tree.leaves].astype(np.float64))
    of_splits = {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": np.where(tree.missing_goes_left, tree.left, tree.right),
        "features": tree.features,
        "thresholds": tree.cuts,
    }
    return {
        **{name: np.append(array, np.full(n_splits + 1, -1)) for name, array in of_splits.items()},
        "values": np.pad(values, [(n_splits, 0), (0, 0)]),
        "node_sample_weight": covers,
    }
