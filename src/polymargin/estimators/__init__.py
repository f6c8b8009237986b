"""scikit-learn's interface to the learners."""

from importlib import import_module
from typing import Any

# Each is imported on first use, so that the command line starts at once.
ESTIMATORS = {
    "MarginBoostClassifier": "boost",
    "GentleBoostClassifier": "classic",
    "DiscreteBoostClassifier": "classic",
    "LinearMarginClassifier": "linear",
    "LinearMarginClassifierCV": "linear_cv",
    "KernelMarginClassifier": "kernel",
    "AutoMarginClassifier": "auto",
}


def estimator_class(name: str) -> Any:
    """Import an estimator, which also registers the records that its model is made of."""
    if name not in ESTIMATORS:
        raise ValueError(f"{name} is not an estimator")
    return getattr(import_module(f"{__name__}.{ESTIMATORS[name]}"), name)
