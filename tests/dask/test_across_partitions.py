"""What reaches across partitions: the first stage, copies, groups and time."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from polymargin import MarginBoostClassifier
from polymargin.dask import DaskMarginBoostClassifier, row_index

pytestmark = pytest.mark.usefixtures("client")


def fit_both(table, units=None):
    """Return the model of one machine and the cluster's."""
    spread, models = dd.from_pandas(table.reset_index(drop=True), npartitions=3), []
    for kind, frame in (MarginBoostClassifier, table), (DaskMarginBoostClassifier, spread):
        extra = {units: frame["unit"]} if units else {}
        X = frame[[name for name in table if name not in ("y", "unit")]]
        models.append(kind().fit(X, frame["y"], **extra))
    return models


def losses(models, table):
    X = table.drop(columns=["y", "unit"], errors="ignore")
    return [log_loss(table["y"], model.predict_proba(X)) for model in models]


@pytest.mark.parametrize("most_values", [2**25, 150_000])
def test_text_and_many_levels_do_as_on_one_machine(monkeypatch, most_values):
    monkeypatch.setattr(row_index, "MOST_SAMPLED_VALUES", most_values)
    rng = np.random.default_rng(0)
    words, shops = rng.integers(40, size=(5000, 6)), rng.integers(100, size=5000)
    logits = rng.normal(size=(40, 3))[words].sum(axis=1) + rng.normal(size=(100, 3))[shops]
    table = pd.DataFrame(
        {
            "note": [" ".join(f"word{k}" for k in row) for row in words],
            "shop": [f"s{k}" for k in shops],
            "y": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1),
        }
    )
    local, cluster = losses(fit_both(table[:3000]), table[3000:])
    assert local < 0.65
    assert cluster < 1.1 * local


def test_copies_in_other_partitions_are_held_out_together():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    table["y"] = (table.to_numpy() + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    local, cluster = losses(fit_both(pd.concat([table[:1000]] * 3)), table[1000:])
    assert cluster < 1.05 * local


@pytest.mark.parametrize(("units", "n_units"), [("groups", 30), ("groups", 400), ("time", 400)])
def test_groups_and_time_steer_the_cluster_too(units, n_units):
    rng = np.random.default_rng(0)
    unit = np.append(rng.integers(n_units, size=1500), n_units + np.arange(1000))
    centres = rng.normal(size=(unit.max() + 1, 5))[unit] + np.eye(3, 5)[unit % 3]
    table = pd.DataFrame(centres + 0.05 * rng.normal(size=(2500, 5)), columns=list("abcde"))
    table = table.assign(y=unit % 3, unit=unit)
    local, cluster = losses(fit_both(table[:1500], units), table[1500:])
    assert cluster < min(1.1 * local, 1.2)
