"""From --learner, --loss and --set to an estimator."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from polymargin.estimators import estimator_class
from polymargin.tables.options import Roles
from polymargin.tables.spelling import quote, suggest


class Learner(StrEnum):
    boost = "boost"
    auto = "auto"
    linear = "linear"
    kernel = "kernel"
    gentle = "gentle"
    discrete = "discrete"

    @property
    def estimator_class(self) -> Any:
        return estimator_class(_ESTIMATORS[self])

    @property
    def parameters(self) -> list[str]:
        return list(self.estimator_class().get_params())


_ESTIMATORS = {
    Learner.boost: "MarginBoostClassifier",
    Learner.auto: "AutoMarginClassifier",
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

    def add_roles(self, roles: Roles) -> Roles:
        """Add the columns that --set names, since the file is read before any estimator is made."""
        named = {}
        for role, parameter in ("categories", "categorical_features"), ("text", "text_features"):
            given = self.parameters.get(parameter) or []
            named[role] = [*getattr(roles, role), *([given] if isinstance(given, str) else given)]
            if not all(isinstance(name, str) for name in named[role]):
                raise ValueError(f"Name the columns of {parameter}, or use --{role} COLUMN.")
        return replace(roles, **named)  # type: ignore[arg-type]

    def build(self, costs: Any, is_table: bool = True) -> Any:
        """An estimator that gives the same model every time."""
        defaults = {"random_state": 0, "cost_matrix": costs}
        if self.parameters.get("C") or self.parameters.get("gamma", "scale") not in ("scale", None):
            defaults["standardize"] = is_table  # a given C or gamma refers to standardised columns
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
