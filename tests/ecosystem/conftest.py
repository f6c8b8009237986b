from unittest import mock

import numpy as np
import pandas as pd
import pytest

from polymargin import AutoMarginClassifier
from polymargin.blending.weights import Judge


@pytest.fixture(scope="session")
def table():
    """Rows with gaps, close timestamps, and few and many levels, all of which tell of the class."""
    rng, n_rows = np.random.default_rng(0), 900
    size, moment = rng.normal(size=n_rows), rng.integers(40, size=n_rows)
    colour, town = rng.integers(3, size=n_rows), rng.integers(70, size=n_rows)
    gaps = rng.random((2, n_rows)) < 0.15
    logits = np.outer(np.where(gaps[0], 2, size), [2, 0, -2, 0]) + np.outer(
        moment > 20, [0, 2, 0, 0]
    )
    logits += 2 * rng.normal(size=(4, 4))[np.where(gaps[1], 3, colour)]
    logits += 2 * rng.normal(size=(70, 4))[town]
    X = pd.DataFrame(
        {
            "size": np.where(gaps[0], np.nan, size),
            "colour": np.where(gaps[1], None, np.array(["red", "grün", "blue"])[colour]),
            "moment": 1.7e9 + moment,
            "town": [f"town {number}" for number in town],
        }
    )
    return X, np.array(["a", "b", "c", "d"])[
        (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    ]


@pytest.fixture(scope="session")
def full_blend(table):
    """A blend on a first stage, in which no member has been dropped."""
    with mock.patch.object(Judge, "shares", lambda _, __, priors: (priors + 1) / sum(priors + 1)):
        model = AutoMarginClassifier(effort=2).fit(table[0][:400], table[1][:400])
    assert len(model.model_.members) > 6
    assert model.model_.stage.machines
    return model


@pytest.fixture(scope="session")
def new_rows(table):
    """Rows of `table`, some with gaps and levels that training did not see."""
    X = table[0][:200].copy()
    X.loc[::7, "town"], X.loc[::9, "town"], X.loc[::5, "moment"] = "nowhere", None, np.nan
    return X
