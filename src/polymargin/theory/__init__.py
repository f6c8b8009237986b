"""The statements of Zhang et al. (2014) as functions of scores and losses."""

from polymargin.theory.bounds import Counterexample, find_counterexample
from polymargin.theory.consistency import Minimiser, is_consistent, population_minimiser
from polymargin.theory.diagnostics import Diagnostics, diagnose

__all__ = [
    "Counterexample",
    "Diagnostics",
    "Minimiser",
    "diagnose",
    "find_counterexample",
    "is_consistent",
    "population_minimiser",
]
