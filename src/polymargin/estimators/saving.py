"""An estimator's parameters and fitted attributes as a model file."""

import os
from typing import Any

import numpy as np

from polymargin.estimators import ESTIMATORS, estimator_class
from polymargin.storage import codec, container
from polymargin.version import VERSION


def _is_storable(value: Any) -> bool:
    try:
        codec.encode(value, [], {})
    except codec.NotStorableError:
        return False
    return True


def save_estimator(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write the parameters, and the attributes whose names end in an underscore."""
    kind = type(estimator)
    if kind.__name__ not in ESTIMATORS or estimator_class(kind.__name__) is not kind:
        raise TypeError(
            f"Model files hold no code, so the subclass {kind.__name__} could not be loaded "
            "from one. Use pickle or joblib."
        )
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None  # its draws are spent; the model keeps its own seed
    code = {name: value for name, value in parameters.items() if not _is_storable(value)}
    fitted = {name: value for name, value in vars(estimator).items() if is_fitted_attribute(name)}
    arrays: list[np.ndarray] = []
    document = {
        "written_by": VERSION,
        "estimator": kind.__name__,
        "parameters": {key: codec.encode(parameters[key], arrays, code) for key in parameters},
        "fitted": {key: codec.encode(fitted[key], arrays, code) for key in sorted(fitted)},
    }
    container.write(path, document, arrays)


def is_fitted_attribute(name: str) -> bool:
    """Apply scikit-learn's naming rule for what `fit` learned."""
    return name.endswith("_") and not name.startswith("_")
