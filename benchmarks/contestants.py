"""polymargin and its peers, each with its native handling of categories and missing values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
import scipy.sparse as sp

THREADS = 2
OURS = "polymargin"


class Contestant(NamedTuple):
    """`make(X, **overrides)` builds the model, whose parameter `rounds_name` is `rounds`."""

    make: Callable[..., Any]
    rounds_name: str | None = None
    rounds: int = 0
    prepare: Callable[[Any], Any] = lambda X: X  # not timed


def _categories(X: Any) -> list[str]:
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


def _polymargin(X: Any, **parameters: Any) -> Any:
    from polymargin import MarginBoostClassifier

    return MarginBoostClassifier(n_jobs=THREADS, **parameters)


def _lightgbm(**fixed: Any) -> Callable[..., Any]:
    def make(X: Any, **parameters: Any) -> Any:
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_jobs=THREADS, verbose=-1, **fixed | parameters)

    return make


def _xgboost(**fixed: Any) -> Callable[..., Any]:
    def make(X: Any, **parameters: Any) -> Any:
        from xgboost import XGBClassifier

        return XGBClassifier(n_jobs=THREADS, enable_categorical=True, **fixed | parameters)

    return make


def _catboost(X: Any, **parameters: Any) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": 0, "allow_writing_files": False}
    if "iterations" in parameters:  # a short trial fit would otherwise lower this default
        parameters["max_ctr_complexity"] = 4
    return CatBoostClassifier(
        thread_count=THREADS, cat_features=_categories(X) or None, **quiet, **parameters
    )


def _name_missing_categories(X: Any) -> Any:
    """CatBoost wants a missing category as a level of its own."""
    gaps = [name for name in _categories(X) if X[name].isna().any()]
    if not gaps:
        return X
    return X.assign(**{name: X[name].cat.add_categories("?").fillna("?") for name in gaps})


def _number_categories(X: Any) -> Any:
    """scikit-learn wants categories with gaps as numbers, and no column without any value."""
    if not isinstance(X, pd.DataFrame):
        return X
    numbered = {
        name: X[name].cat.rename_categories(range(len(X[name].cat.categories)))
        for name in _categories(X)
    }
    empty = {name: 0.0 for name in X if X[name].isna().all()}
    return X.assign(**numbered | empty)


def _histogram_boosting(X: Any, **parameters: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    if sp.issparse(X):
        raise TypeError("takes no sparse input")
    return HistGradientBoostingClassifier(random_state=0, **parameters)


_LIGHTGBM_TUNED = _lightgbm(
    n_estimators=300, colsample_bytree=0.4, max_bin=63, min_child_samples=10, reg_lambda=0.01
)
_XGBOOST_VECTOR_LEAF = _xgboost(
    multi_strategy="multi_output_tree",
    n_estimators=200,
    max_depth=0,
    max_leaves=64,
    grow_policy="lossguide",
    min_child_weight=0.001,
    reg_lambda=0.1,
    max_bin=64,
    colsample_bynode=0.4,
)
CONTESTANTS = {
    OURS: Contestant(_polymargin),
    "LightGBM": Contestant(_lightgbm(), "n_estimators", 100),
    "XGBoost": Contestant(_xgboost(), "n_estimators", 100),
    "CatBoost": Contestant(_catboost, "iterations", 1000, _name_missing_categories),
    "HistGradientBoosting": Contestant(_histogram_boosting, "max_iter", 100, _number_categories),
    "LightGBM tuned": Contestant(_LIGHTGBM_TUNED, "n_estimators", 300),
    "XGBoost vector leaf": Contestant(_XGBOOST_VECTOR_LEAF, "n_estimators", 200),
}
