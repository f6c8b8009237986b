"""Cross-validation and the kernel's pilots score only rows that are new."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from polymargin import KernelMarginClassifier, LinearMarginClassifierCV, load

TUNED = pytest.mark.parametrize(
    "make", [KernelMarginClassifier, lambda: LinearMarginClassifierCV(Cs=9)], ids=["kernel", "cv"]
)


def subjects(seed, n_subjects=90, width=15):
    """Each subject has one class, and rows that tell far more of the subject than of the class."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_subjects).repeat(6)
    X = rng.normal(size=(n_subjects, width))[groups] + 0.3 * rng.normal(size=(len(groups), width))
    X[:, 0] += groups % 3
    return X, groups % 3, groups


@TUNED
@pytest.mark.parametrize("steering", ["groups", "time"])
def test_probabilities_hold_on_new_subjects(make, steering):
    width = 15 if make is KernelMarginClassifier else 60  # enough to learn the subjects by heart
    (X, y, groups), (new, truth, _) = subjects(0, 90, width), subjects(1, 300, width)
    blind, told = (
        log_loss(truth, make().fit(X, y, **given).predict_proba(new))
        for given in ({}, {steering: groups})
    )
    assert told < min(0.9 * blind, np.log(3))


@TUNED
def test_copies_change_nothing(make, blobs):
    (X, y), (new, _) = blobs(150), blobs(50)
    once, copied = (make().fit(np.tile(X, (k, 1)), np.tile(y, k)) for k in (1, 5))
    assert_allclose(copied.predict_proba(new), once.predict_proba(new), atol=0.02)


@TUNED
def test_groups_are_routed(make):
    X, y, groups = subjects(0, 12)
    expected = make().fit(X, y, groups=groups).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(make().set_fit_request(groups=True))
        assert_array_equal(pipeline.fit(X, y, groups=groups).predict_proba(X), expected)
        given = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        assert len(cross_validate(pipeline, X, y, **given)["test_score"]) == 2


def test_a_splitter_is_saved_as_its_number_of_folds(blobs, tmp_path):
    X, y = blobs()
    model = LinearMarginClassifierCV(Cs=3, cv=StratifiedKFold(3)).fit(X, y)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.cv, type(model.cv)) == (3, StratifiedKFold)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_time_is_not_lost_on_a_splitter(blobs):
    with pytest.raises(ValueError, match="number of folds"):
        LinearMarginClassifierCV(cv=StratifiedKFold(3)).fit(*blobs(), time=np.arange(60))
