"""Exact Shapley values of trees, with their training rows as the reference (TreeSHAP).

The players are groups of features. For one leaf, let z_j be the share of the training weight that
passes all of player j's splits on the way to it, and o_j be 1 if the row does. Player j then gets
the leaf's value times the integral over t in [0, 1] of

    (o_j - z_j) x the product over the other players k of (z_k + t (o_k - z_k)).

That is a polynomial, which Gauss-Legendre quadrature integrates exactly. Loops over rows are
innermost, so that they vectorise.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from polymargin.boosting.branches import NO_SET, Branches, branches_of
from polymargin.boosting.forest import Forest
from polymargin.features import Matrix
from polymargin.linear.penalty import centred
from polymargin.runtime.jit import kernel
from polymargin.runtime.threads import run_tasks, slices

_MOST_POINTS = 32  # exact for 64 players on one path, and to rounding for more
_ROWS_AT_ONCE = 64
_LEAVES_AT_ONCE = 2**15  # keeps each call of the kernel short


class Paths(NamedTuple):
    """The splits of all trees, and for each node its way up. Nodes are numbered as in `Branches`.

    Tree t has the splits from `starts[t] - t`, the leaves from `starts[t]` and the nodes from
    `2 * starts[t] - t`.
    """

    starts: np.ndarray
    features: np.ndarray
    cuts: np.ndarray
    missing_goes_left: np.ndarray
    sets: np.ndarray
    parents: np.ndarray  # -1 for a root
    is_right: np.ndarray
    shares: np.ndarray  # of the parent's training weight


def shapley_values(
    forest: Forest, X: Matrix, players: np.ndarray, n_players: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean margin vector, and values of shape (rows, players, classes)."""
    trees = list(branches_of(forest))
    *ways_up, leaf_shares = map(
        np.concatenate, zip(*(_way_up(t, forest) for t in trees), strict=True)
    )
    splits: Iterator[np.ndarray] = (
        np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)
        for name, dtype in [
            ("features", int),
            ("cuts", float),
            ("missing_goes_left", bool),
            ("sets", int),
        ]
    )
    paths = Paths(forest.starts, *splits, *ways_up)
    used, features = np.unique(paths.features, return_inverse=True)
    active, owners = np.unique(players[used], return_inverse=True)
    paths = paths._replace(features=features)
    leaves = centred(forest.scale * forest.values.astype(np.float64))
    values = np.zeros((X.shape[0], n_players, forest.n_classes))
    trees_at_once = _LEAVES_AT_ONCE * len(trees) // len(leaves) + 1

    def explain(rows: slice) -> None:
        some = X[rows][:, used].T
        block = np.ascontiguousarray(
            some if isinstance(some, np.ndarray) else some.toarray(), float
        )
        found = np.zeros((len(active), forest.n_classes, block.shape[1]))
        data = paths, forest.sets, leaves, owners, *_quadratures(), block, found
        parts = slices(len(trees), trees_at_once)
        run_tasks(lambda part: _add_values(part.start, part.stop, *data), parts, 1)
        values[rows, active] = found.transpose(2, 0, 1)

    run_tasks(explain, slices(X.shape[0], _ROWS_AT_ONCE), threads)
    baseline = centred(forest.scale * forest.baseline[None].astype(np.float64))[0]
    return baseline + leaf_shares @ leaves, values


def _way_up(tree: Branches, forest: Forest) -> tuple[np.ndarray, ...]:
    """Return each node's parent, side and share of its parent, and each leaf's of the tree."""
    n_splits = len(tree.left)
    # A leaf's weight can be too small for a float32.
    covers = [0.0] * n_splits + forest.covers[tree.leaves].clip(min=1e-37).tolist()
    for split, left, right in zip(
        range(n_splits - 1, -1, -1),
        tree.left[::-1].tolist(),
        tree.right[::-1].tolist(),
        strict=True,
    ):
        covers[split] = covers[left] + covers[right]
    weights, parents = np.array(covers), np.full(len(covers), -1)
    parents[tree.left] = parents[tree.right] = np.arange(n_splits)
    is_right = np.zeros(len(covers), bool)
    is_right[tree.right] = True
    return parents, is_right, weights / weights[parents], weights[n_splits:] / weights[0]


@cache
def _quadratures() -> tuple[np.ndarray, np.ndarray]:
    """Row n has the points and the weights of the rule of n points on [0, 1]."""
    points, weights = np.zeros((2, _MOST_POINTS + 1, _MOST_POINTS))
    for n in range(1, _MOST_POINTS + 1):
        points[n, :n], weights[n, :n] = np.polynomial.legendre.leggauss(n)
    return (points + 1) / 2, weights / 2


@kernel
def _add_values(
    first_tree: int,
    stop_tree: int,
    paths: Paths,
    sets: np.ndarray,
    leaves: np.ndarray,
    owners: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    block: np.ndarray,
    found: np.ndarray,
) -> None:
    """Add to `found[player, class, row]` for the rows `block[feature, row]`."""
    n_players, n_classes, n_rows = found.shape
    passes, integrals = np.empty((n_players, n_rows)), np.empty((n_players, n_rows))
    shares, product = np.empty(n_players), np.empty(n_rows)
    on_path = np.empty(n_players, np.int64)
    for tree in range(first_tree, stop_tree):
        first_leaf = paths.starts[tree]
        n_splits = paths.starts[tree + 1] - first_leaf - 1
        first_split, first_node = first_leaf - tree, 2 * first_leaf - tree
        goes_right = np.empty((n_splits, n_rows), np.bool_)
        for split in range(n_splits):
            at = first_split + split
            for i in range(n_rows):
                value = block[paths.features[at], i]
                if paths.sets[at] != NO_SET:
                    code = 0 if np.isnan(value) else int(value) + 1
                    goes_right[split, i] = (sets[paths.sets[at], code >> 5] >> (code & 31)) & 1
                elif np.isnan(value):
                    goes_right[split, i] = not paths.missing_goes_left[at]
                else:
                    goes_right[split, i] = value > paths.cuts[at]
        for leaf in range(n_splits + 1):
            node, depth = first_node + n_splits + leaf, 0
            while paths.parents[node] >= 0:
                split, side = paths.parents[node], paths.is_right[node]
                player, k = owners[paths.features[first_split + split]], 0
                while k < depth and on_path[k] != player:
                    k += 1
                if k == depth:
                    on_path[k], shares[k], depth = player, 1.0, depth + 1
                    for i in range(n_rows):
                        passes[k, i], integrals[k, i] = 1.0, 0.0
                shares[k] *= paths.shares[node]
                for i in range(n_rows):
                    passes[k, i] *= goes_right[split, i] == side
                node = first_node + split
            n_points = min((depth + 1) // 2, points.shape[1])
            for q in range(n_points):
                t = points[n_points, q]
                for i in range(n_rows):
                    product[i] = weights[n_points, q]
                for k in range(depth):
                    rest = shares[k] * (1 - t)
                    for i in range(n_rows):
                        product[i] *= rest + t * passes[k, i]
                for k in range(depth):  # divide the player's own factor out again
                    if_not = -1 / (1 - t)
                    if_so = (1 - shares[k]) / (shares[k] * (1 - t) + t)
                    for i in range(n_rows):
                        integrals[k, i] += product[i] * (if_so if passes[k, i] else if_not)
            for k in range(depth):
                for j in range(n_classes):
                    value, sums = leaves[first_leaf + leaf, j], found[on_path[k], j]
                    for i in range(n_rows):
                        sums[i] += value * integrals[k, i]
