"""Labels, weights and costs: what a classifier is told besides the features."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from polymargin.features.cells import Cells, Origin
from polymargin.features.sources import cells_of
from polymargin.features.units import group_numbers, time_ranks
from polymargin.limits import MAX_CLASSES, check_limit

_NO_LABEL = "y contains NaN, infinity or missing labels; drop the rows that have no label."


def _is_nan(label: Any) -> bool:
    return isinstance(label, float) and label != label


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return one label for each row, in an array."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    # An array would keep the value under a mask, and turn NaN among text into the class "nan".
    if np.ma.is_masked(y) or (isinstance(y, list | tuple) and any(map(_is_nan, y))):
        raise ValueError(_NO_LABEL)
    if isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("y has missing labels, or mixes labels of different types.")
    if hasattr(y, "isna"):  # scikit-learn would turn pandas' Int64 and boolean into floats
        if np.any(y.isna()):
            raise ValueError(_NO_LABEL)
        y = np.asarray(y)
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X and y have inconsistent lengths: {n_rows} and {len(labels)} rows.")
    return labels


def distinct_labels(labels: np.ndarray) -> np.ndarray:
    """Return the sorted distinct labels, which must be classes and not measurements."""
    if labels.dtype == object:
        try:  # hashing is many times faster than sorting Python objects
            classes = np.array(sorted(set(labels.tolist())), dtype=object)
        except TypeError:
            raise ValueError("y has missing labels, or mixes labels of different types.") from None
    else:
        classes = np.unique(labels)
    plain = np.array(classes.tolist())
    if plain.dtype.kind not in "biuU" and classes.dtype.kind != "u":
        if plain.dtype.kind == "f" and not np.isfinite(plain).all():
            raise ValueError(_NO_LABEL)
        with warnings.catch_warnings(action="ignore"):  # it warns that all of these are distinct
            kind = type_of_target(plain, input_name="y")
        if kind not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. y must hold classes, not a continuous target: "
                "whole numbers, strings or booleans."
            )
    check_limit(len(classes), MAX_CLASSES, "classes", "Is the target continuous or an identifier?")
    return classes


def encode_labels(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in `classes`, or -1 if it is not there."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        nearest = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        return np.where(classes[nearest] == labels, nearest, -1)
    position = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()], np.intp)


def warn_of_unknown_labels(labels: np.ndarray, y: np.ndarray) -> None:
    """Name the labels that `encode_labels` did not find."""
    if unknown := sorted(set(labels[y < 0].tolist()), key=str):
        warnings.warn(
            f"The labels {unknown[:20]} did not occur in training. "
            "Their rows count as errors and stay out of the loss.",
            stacklevel=3,
        )


def as_units(
    groups: Any, time: Any, n_rows: int, kept: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the `kept` rows' groups and times as a `Splitter` takes them."""

    def numbered(given: Any, name: str, number: Callable[[Cells], np.ndarray]) -> np.ndarray | None:
        if given is None:
            return None
        if np.shape(given) != (n_rows,):
            found = f"a name; pass X[{given!r}]" if isinstance(given, str) else np.shape(given)
            raise ValueError(f"{name} must hold a value for each of {n_rows} rows; got {found}.")
        cells = cells_of(given, name, Origin())
        numbers = number(cells if len(kept) == n_rows else cells.take(kept))
        if not numbers.any():
            warnings.warn(f"{name} has only one value, so it cannot steer any split.", stacklevel=5)
        return numbers

    if groups is not None and time is not None:
        raise ValueError("Give groups or time, not both.")
    return numbered(groups, "groups", group_numbers), numbered(time, "time", time_ranks)


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return one finite, non-negative float64 weight for each row."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if not (np.isfinite(weights.sum()) and (weights >= 0).all()):
        raise ValueError("sample_weight must be finite and not negative.")
    return np.full(n_rows, weights)


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return what `class_weight` multiplies each class by, given the classes' total weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        present = totals > 0
        return np.divide(totals.sum() / present.sum(), totals, np.zeros(len(totals)), where=present)
    labels = classes.tolist()
    # As in scikit-learn, a spare key is a mistake only if some class has none: folds lack classes.
    if (spare := class_weight.keys() - set(labels)) and set(labels) - class_weight.keys():
        raise ValueError(f"class_weight names {sorted(spare, key=str)}, which are not in y.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("class_weight must be finite and not negative.")
    return factors


def training_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the `class_factors`, if they leave some weight to train on."""
    if not totals.any():
        raise ValueError("sample_weight is zero for every row.")
    factors = class_factors(class_weight, classes, totals)
    if not np.isfinite(totals @ factors):
        raise ValueError("The weights of the rows and classes overflow; scale them down.")
    if not totals @ factors:
        raise ValueError("class_weight is zero for every row.")
    return factors


def as_costs(cost_matrix: Any, n_classes: int) -> np.ndarray | None:
    """Return `cost_matrix[true, predicted]` as a checked array."""
    if cost_matrix is None:
        return None
    costs = np.array(cost_matrix, np.float64, order="C")
    if costs.shape != (n_classes, n_classes):
        raise ValueError(
            f"cost_matrix must have shape ({n_classes}, {n_classes}), "
            f"in the order of the sorted classes; got {costs.shape}."
        )
    if not (np.isfinite(costs) & (costs >= 0)).all() or costs.diagonal().any() or not costs.any():
        raise ValueError(
            "cost_matrix must be finite and not negative, with a zero diagonal and a positive cost."
        )
    return costs
