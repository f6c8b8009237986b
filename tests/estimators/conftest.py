from functools import partial

import pytest

import polymargin as pm

# Every estimator, small enough to fit in milliseconds.
MAKERS = {
    "boost": pm.MarginBoostClassifier,
    "gentle": partial(pm.GentleBoostClassifier, n_estimators=8),
    "discrete": partial(pm.DiscreteBoostClassifier, n_estimators=20),
    "linear": pm.LinearMarginClassifier,
    "linear_cv": partial(pm.LinearMarginClassifierCV, Cs=[0.1, 1.0], cv=2),
    "kernel": pm.KernelMarginClassifier,
    "blend": pm.AutoMarginClassifier,
}


@pytest.fixture(params=MAKERS)
def make(request):
    return partial(MAKERS[request.param], random_state=0)
