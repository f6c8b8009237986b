import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from polymargin.losses import get_loss
from polymargin.validation import best_scale


@pytest.mark.parametrize("factor", [0.02, 0.7, 1, 6])
def test_the_scale_that_made_the_labels_is_found(factor):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4))
    y, weights = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), np.full(20_000, 5e-5)
    scale = best_scale(get_loss("logit"), logits / factor, y, weights, spread=10)
    assert scale.factor == pytest.approx(factor, rel=0.04)
    assert scale.log_loss == pytest.approx(log_loss(y, softmax(logits, axis=1)), rel=2e-3)


def test_few_rows_hold_the_scale_near_one():
    scores, y = np.array([[1.0, -1.0]] * 4), np.zeros(4, int)
    assert 1 < best_scale(get_loss("logit"), scores, y, np.ones(4), spread=0.25).factor < 1.2
