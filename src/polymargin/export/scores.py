"""Margin vectors from encoded columns, as each model's `scores` gives them."""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import numpy_helper

from polymargin.blending.model import Blend
from polymargin.boosting.branches import NO_SET, Branches, branches_of
from polymargin.boosting.forest import Forest
from polymargin.export.graph import Value, in_batches
from polymargin.export.regressors import design_values, kernel_scores, projected
from polymargin.export.stage import stage_outputs
from polymargin.kernel.model import KernelModel
from polymargin.limits import MAX_ONNX_BYTES, check_limit
from polymargin.linear.model import LinearModel
from polymargin.stacking.model import Stack

_BYTES_PER_ENTRY = 100  # a generous guess at what a leaf or a feature adds, besides its values


def model_scores(model: Any, X: Value) -> Value:
    """Return what `model.scores` would, or raise a ValueError if that cannot be had exactly."""
    check_limit(_size(model), MAX_ONNX_BYTES, "bytes to export", "An ONNX file cannot hold more.")
    if isinstance(model, Blend):
        return blend_scores(model, X)
    if isinstance(model, Stack):
        return stack_scores(model, X)
    if isinstance(model, KernelModel):
        return kernel_scores(model, X)
    return forest_scores(model, X) if isinstance(model, Forest) else linear_scores(model, X)


def _size(model: Any) -> int:
    """Return about how many bytes the graph will take."""
    if isinstance(model, Blend | Stack):
        parts = [m.model for m in model.members] if isinstance(model, Blend) else [model.forest]
        machines = model.stage.machines if model.stage else []
        return sum(map(_size, parts)) + sum(machine.W.nbytes for machine in machines)
    if isinstance(model, Forest):
        return model.values.nbytes + model.sets.nbytes + _BYTES_PER_ENTRY * len(model.nodes)
    n_landmarks = len(model.coefficients) if isinstance(model, KernelModel) else 0
    of_features = 8 * n_landmarks * model.design.width + _BYTES_PER_ENTRY * model.n_features
    return model.coefficients.nbytes + of_features


def stack_scores(model: Stack, X: Value) -> Value:
    """Add the first stage's starting scores to those of the trees on its features."""
    features, offsets = stage_outputs(model.stage, X)
    scores = forest_scores(model.forest, features)
    return scores if offsets is None else (scores + offsets * float(model.forest.scale)).centred()


def blend_scores(model: Blend, X: Value) -> Value:
    """Add up the members' scores, and the starting scores of all their trees."""
    features, offsets = stage_outputs(model.stage, X) if model.stage else (X, None)
    terms = [] if offsets is None else [offsets * model.start_factor]
    for member, weight in zip(model.members, model.weights.tolist(), strict=True):
        own = projected(member.projection, features) if member.projection else features
        terms.append(model_scores(member.model, own) * weight)
    return sum(terms[1:], terms[0]).centred()


def linear_scores(model: LinearModel, X: Value) -> Value:
    """Look up the coefficients of categories, so that no indicators are ever formed."""
    design, coefficients = model.design, model.coefficients
    is_category, starts = design.n_levels > 0, design.starts[:-1]
    X = design_values(design, X)
    scores = X @ np.where(is_category[:, None], 0, coefficients[starts]) + model.intercept
    for feature in np.flatnonzero(is_category):
        of_levels = coefficients[starts[feature] : design.starts[feature + 1]]
        scores += X.graph.op("Gather", of_levels, X.columns(feature).cast(np.int64))
    return scores.centred()


def forest_scores(forest: Forest, X: Value) -> Value:
    """ONNX's tree operator finds the leaves, and a scan adds up their margin vectors.

    The operator could add them itself, but in an order of its own and from a file several times
    the size. The scan repeats our float32 sums exactly.
    """
    trees = list(branches_of(forest))

    def scores(rows: Value) -> Value:
        sums = _sum_leaves(forest, _find_leaves(forest, trees, rows))
        return (sums.cast(np.float64) * float(forest.scale)).centred()

    cells_per_row = forest.n_features + len(forest.sets) + len(trees) + forest.n_classes
    return in_batches(X, cells_per_row, scores)


def _find_leaves(forest: Forest, trees: list[Branches], X: Value) -> Value:
    """Return the position in `forest.values` of each row's leaf, of shape (trees, rows)."""
    if len(forest.sets):
        X = X.op("Concat", _memberships(forest, trees, X), axis=1)
    leaves = X.op("TreeEnsembleRegressor", **_tree_attributes(trees, forest.n_features))
    return leaves.op("Transpose").cast(np.int64) + forest.starts[:-1, None]


def _tree_attributes(trees: list[Branches], n_features: int) -> dict[str, Any]:
    """Describe an ensemble with one target for each tree, whose value is the number of the leaf.

    The operator has no sets of categories, so such a split cuts a column of `_memberships`.
    """
    lists: dict[str, list] = defaultdict(list)
    for number, tree in enumerate(trees):
        n_splits, uses_set = len(tree.left), tree.sets != NO_SET
        n_leaves, nodes = n_splits + 1, np.arange(2 * n_splits + 1)
        of_splits = {
            "nodes_featureids": np.where(uses_set, n_features + tree.sets, tree.features),
            "nodes_values": np.where(uses_set, 0.5, tree.cuts),
            "nodes_truenodeids": tree.left,
            "nodes_falsenodeids": tree.right,
            "nodes_missing_value_tracks_true": tree.missing_goes_left.astype(int),
        }
        for name, array in of_splits.items():
            lists[name] += array.tolist() + [0] * n_leaves
        lists["nodes_modes"] += ["BRANCH_LEQ"] * n_splits + ["LEAF"] * n_leaves
        lists["nodes_nodeids"] += nodes.tolist()
        lists["nodes_treeids"] += [number] * len(nodes)
        lists["target_nodeids"] += nodes[n_splits:].tolist()
        lists["target_weights"] += np.arange(n_leaves, dtype=float).tolist()
        lists["target_treeids"] += [number] * n_leaves
    cuts = numpy_helper.from_array(np.array(lists.pop("nodes_values"), np.float64))
    return {
        **lists,
        "n_targets": len(trees),
        "target_ids": lists["target_treeids"],
        "nodes_values_as_tensor": cuts,  # in float64, unlike `nodes_values`
    }


def _memberships(forest: Forest, trees: list[Branches], X: Value) -> Value:
    """Return a column for each of the forest's sets, which is 0 where the row is not in it."""
    features = np.zeros(len(forest.sets), np.int64)
    for tree in trees:
        features[tree.sets[tree.sets != NO_SET]] = tree.features[tree.sets != NO_SET]
    columns, column_of_set = np.unique(features, return_inverse=True)
    codes = (X.columns(columns) + 1.0).filled(0.0).cast(np.int64)
    # A set holds a code if bit `code % 32` of its word `code // 32` is on. Both are (sets, rows).
    word = (codes / 32).op("Transpose").op("Gather", column_of_set)
    bit = X.graph.op("Gather", np.uint32(1) << np.arange(32, dtype=np.uint32), codes.op("Mod", 32))
    words = X.graph.op("GatherElements", forest.sets, word, axis=1)
    found = words.op("BitwiseAnd", bit.op("Transpose").op("Gather", column_of_set))
    return found.cast(np.float64).op("Transpose")


def _sum_leaves(forest: Forest, leaves: Value) -> Value:
    """Add one tree at a time to the baseline, which is first repeated for each row."""
    graph, body, shape = leaves.graph, leaves.graph.subgraph(), [None, forest.n_classes]
    sums, of_one_tree = body.input(np.float32, shape), body.input(np.int64, [None])
    body.output(
        sums + body.op("Gather", graph.constant(forest.values), of_one_tree), np.float32, shape
    )
    start = graph.op(
        "Expand", forest.baseline, leaves.op("Shape", start=1).op("Concat", [1], axis=0)
    )
    return start.op("Scan", leaves, body=body.finish(), num_scan_inputs=1)
