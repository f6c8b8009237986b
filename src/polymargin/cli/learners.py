"""From --learner, --loss and --set to an estimator."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import polymargin
from polymargin.tables.spelling import quote, suggest


class Learner(StrEnum):
    boost = "boost"
    linear = "linear"
    kernel = "kernel"
    gentle = "gentle"
    discrete = "discrete"

    @property
    def estimator_class(self) -> Any:
        return getattr(polymargin, _ESTIMATORS[self])

    @property
    def parameters(self) -> list[str]:
        return list(self.estimator_class().get_params())


_ESTIMATORS = {
    Learner.boost: "MarginBoostClassifier",
    Learner.linear: "LinearMarginClassifier",
    Learner.kernel: "KernelMarginClassifier",
    Learner.gentle: "GentleBoostClassifier",
    Learner.discrete: "DiscreteBoostClassifier",
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True)
class Choice:
    """A learner, with the parameters that the user set."""

    learner: Learner
    parameters: dict[str, Any]

    @classmethod
    def parse(cls, learner: Learner, loss: str | None, settings: Sequence[str]) -> Self:
        """Check names and values now, so that a slip costs no time."""
        from polymargin.losses import LOSS_NAMES

        parameters = ({"loss": loss} if loss else {}) | dict(map(parse_setting, settings))
        valid = learner.parameters
        for name in parameters.keys() - valid:
            hint = suggest(name, valid)
            raise ValueError(f"The learner {learner} has no parameter {quote(name)}. {hint}")
        try:
            learner.estimator_class(**parameters)._validate_params()
        except ValueError:
            if loss and loss not in LOSS_NAMES:
                hint = suggest(loss, LOSS_NAMES)
                raise ValueError(f"There is no loss {quote(loss)}. {hint}") from None
            raise
        return cls(learner, parameters)

    def build(self, is_table: bool, costs: Any) -> Any:
        """An estimator that gives the same model every time."""
        # A table's columns come in any units. Sparse features share one, and must stay sparse.
        defaults = {"random_state": 0, "standardize": is_table, "cost_matrix": costs}
        known = {name: defaults[name] for name in self.learner.parameters if name in defaults}
        return self.learner.estimator_class(**(known | self.parameters))


def parse_setting(setting: str) -> tuple[str, Any]:
    """Read NAME=VALUE, where the value is a Python literal or else a word."""
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as temperature=0.5; got {quote(setting)}.")
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        value = _WORDS.get(text.lower(), text)
    return name.replace("-", "_"), value
