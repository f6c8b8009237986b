"""What solvers ask of the rows, against finite differences, and that they ask for nothing else."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from polymargin.linear.chunk import Chunk
from polymargin.linear.hessian import FullHessian
from polymargin.linear.penalty import Penalty
from polymargin.linear.rows import ChunkedRows, LocalRows
from polymargin.linear.solver import Solver
from polymargin.losses import LOSS_NAMES, get_loss


class SumsOnly(ChunkedRows):
    def __init__(self, chunks):
        self._chunks = chunks

    def total(self, method, *arguments):
        return sum(method(chunk, *arguments) for chunk in self._chunks)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 19, 35])
@pytest.mark.parametrize("name", [name for name in LOSS_NAMES if get_loss(name).is_smooth])
def test_derivatives_match_finite_differences(blobs, name, n_classes, layout):
    X, y = blobs(40, 4, n_classes)
    loss, rng = get_loss(name, temperature=0.7, margin=0.8), np.random.default_rng(0)
    weights, (W, V) = rng.uniform(1, 2, 40), rng.normal(0, 0.3, (2, 4, n_classes))
    chunk = Chunk(layout(X), y, weights, n_classes)

    def change(quantity):
        ends = [(chunk.move_to(W + h * V, loss, 2.0), chunk.gradient()) for h in (1e-6, -1e-6)]
        return (ends[0][quantity] - ends[1][quantity]) / 2e-6

    slope, bend = change(0), change(1)
    assert chunk.move_to(W, loss, 2.0) == pytest.approx(2 * weights @ loss.value(X @ W, y))
    assert np.vdot(chunk.gradient(), V) == pytest.approx(slope, rel=1e-5)
    chunk.focus(None)
    full = FullHessian(SumsOnly([chunk]), W.shape, loss.shift_invariant, np.zeros((4, 1)))
    assert_allclose(chunk.hessian_times(V), bend, atol=1e-5)
    assert_allclose(full.times(V), bend, atol=1e-5)
    assert_allclose(chunk.hessian_diagonal(), full.diagonal, atol=1e-9)


@pytest.mark.parametrize("shape", [(90, 6, 3), (900, 150, 8)], ids=["whole Hessian", "products"])
@pytest.mark.parametrize(("l1_ratio", "grouped"), [(0, False), (1, False), (0.5, True)])
def test_sums_over_parts_sorted_by_class_give_the_same_optimum(blobs, shape, l1_ratio, grouped):
    X, y = blobs(*shape)
    X[:, -1], n_classes, weights = 1, shape[2], np.ones(len(y))
    X = X[:, ::-1].copy()
    parts = np.array_split(np.argsort(y), 3)
    split = SumsOnly([Chunk(X[part], y[part], weights[part], n_classes) for part in parts])
    problem = get_loss("coherence"), Penalty(l1_ratio, grouped, 1, False), 1e-7, 100
    together, apart = (
        Solver(rows, *problem).solve(0.2, np.zeros(shape[1:]))
        for rows in (LocalRows(X, y, weights, n_classes, 1), split)
    )
    assert apart.objective == pytest.approx(together.objective, rel=1e-6)
