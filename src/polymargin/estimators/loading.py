"""Opening a model file."""

import os
from typing import Any

from polymargin.estimators import estimator_class
from polymargin.estimators.migration import migrate
from polymargin.estimators.saving import is_fitted_attribute
from polymargin.storage import codec, container


def load(path: str | os.PathLike[str], **supplied: Any) -> Any:
    """Return the estimator that `estimator.save(path)` wrote.

    Model files hold no code. If the estimator had a custom loss or a callable kernel, pass the same
    one again by its parameter's name, as in `load(path, loss=my_loss)`.

    Raises a ValueError if the file is damaged, foreign or from a newer format.
    """
    document, arrays = container.read(path)
    with container.blaming(path):
        migrate(document, arrays, supplied)
        kind = estimator_class(document["estimator"])
        parameters, fitted = (
            {name: codec.decode(tree, arrays, supplied) for name, tree in document[part].items()}
            for part in ("parameters", "fitted")
        )
        if not all(map(is_fitted_attribute, fitted)):
            raise ValueError("it sets an attribute that fitting does not")
        estimator = kind(**parameters)
        estimator.__dict__.update(fitted)
        estimator._check_loaded()
    return estimator
