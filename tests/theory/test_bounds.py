import numpy as np
import pytest

from polymargin.losses import LOSS_NAMES, Constrained, Logistic, Pairwise, SquaredHinge, get_loss
from polymargin.theory import find_counterexample

BOUNDS = [name for name in LOSS_NAMES if name not in ("logit", "exponential")]


@pytest.mark.parametrize("n_classes", [2, 3, 10])
@pytest.mark.parametrize("loss", [*BOUNDS, Pairwise(Logistic()), Constrained(SquaredHinge())])
def test_majorizations_have_no_counterexample(loss, n_classes):
    assert find_counterexample(loss, n_classes) is None


def test_the_exponential_loss_is_a_bound_for_two_classes():
    assert find_counterexample("exponential", 2) is None


@pytest.mark.parametrize(
    ("loss", "n_classes"),
    [
        ("exponential", 3),
        ("exponential", 50),
        ("logit", 2),  # log 2 at a tie
        ("logit", 5),
        (get_loss("crammer_singer", margin=0.999999), 3),
        (get_loss("lee_lin_wahba", margin=0.66), 3),  # least at (u, u, -2u) / 2, where it is 1.5 u
    ],
)
def test_counterexamples_are_errors_of_loss_below_one(loss, n_classes):
    scores, true_class, value = find_counterexample(loss, n_classes)
    assert scores.shape == (n_classes,)
    assert np.isclose(scores.sum(), 0)
    assert scores.max() > scores[true_class]
    assert value == get_loss(loss).value([scores], [true_class])[0] < 1


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="n_classes"):
        find_counterexample("logit", 1)
