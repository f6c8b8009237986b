"""Harmless changes to a table barely move the error or the log-loss."""

import pytest

from benchmarks.metamorphic import ALLOWED, CHANGES, LEARNERS, SWITCHES, cost_of, crossing

TABLE_FOR = {
    "boost": ("rules", 2000),
    "linear": ("noisy", 1500),
    "kernel": ("clusters", 500),
    "blend": ("clusters", 500),
}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", CHANGES)
def test_a_harmless_change_costs_little(learner, name):
    cost = cost_of(CHANGES[name], learner, *TABLE_FOR[learner], seeds=[0, 1])
    assert cost.excess <= ALLOWED, cost


@pytest.mark.parametrize("learner", LEARNERS)
def test_crossing_a_switch_costs_little(learner):
    change, n_rows = crossing(SWITCHES[learner][0])
    cost = cost_of(change, learner, TABLE_FOR[learner][0], n_rows, seeds=[0, 1])
    assert cost.excess <= ALLOWED, cost


def test_a_harmful_change_is_noticed():
    def drop(case, rng):
        return case._replace(X=case.X.drop(columns="x0"))

    assert cost_of(drop, "boost", *TABLE_FOR["boost"], seeds=[0]).excess > ALLOWED
