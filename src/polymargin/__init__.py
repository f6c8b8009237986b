"""Large-margin classifiers for many classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polymargin.estimators import ESTIMATORS
from polymargin.version import VERSION

if TYPE_CHECKING:
    from polymargin.estimators.auditing import audit as audit
    from polymargin.estimators.auto import AutoMarginClassifier as AutoMarginClassifier
    from polymargin.estimators.boost import MarginBoostClassifier as MarginBoostClassifier
    from polymargin.estimators.classic import DiscreteBoostClassifier as DiscreteBoostClassifier
    from polymargin.estimators.classic import GentleBoostClassifier as GentleBoostClassifier
    from polymargin.estimators.kernel import KernelMarginClassifier as KernelMarginClassifier
    from polymargin.estimators.linear import LinearMarginClassifier as LinearMarginClassifier
    from polymargin.estimators.linear_cv import LinearMarginClassifierCV as LinearMarginClassifierCV
    from polymargin.estimators.loading import load as load

__version__ = VERSION

# Public names are imported on first use, so that the command line starts at once.
_MODULE_OF = {
    **{name: f"estimators.{module}" for name, module in ESTIMATORS.items()},
    "audit": "estimators.auditing",
    "load": "estimators.loading",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'polymargin' has no attribute {name!r}")
    return getattr(import_module(f"polymargin.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
