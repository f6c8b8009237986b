import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from polymargin.features import Schema

NAN = np.nan
DAYS = [dt.date(1970, 1, 2), None, dt.date(2020, 1, 1)]
SECONDS = [86_400, NAN, 1_577_836_800]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([1, None, 2**40 + 1], "Int64"), [1, NAN, 2**40 + 1]),
        (pd.array([True, None, False], "boolean"), [1, NAN, 0]),
        (pd.array([Decimal("1.5"), None, 2], object), [1.5, NAN, 2]),
        (pd.array(["b", None, "a"], "string"), [1, NAN, 0]),
        (pd.array(["b", NAN, 3], object), [1, NAN, 0]),
        (pd.Categorical([20, None, 10]), [1, NAN, 0]),
        (pd.array(DAYS, object), SECONDS),
        (pd.to_datetime(DAYS), SECONDS),
        (pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo"), SECONDS),
        (pd.to_timedelta([1, None, 60], "s"), [1, NAN, 60]),
        (pl.Series([1, None, 3], dtype=pl.Int8), [1, NAN, 3]),
        (pl.Series([True, None, False]), [1, NAN, 0]),
        (pl.Series([Decimal("1.5"), None, Decimal(2)]), [1.5, NAN, 2]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), [1, NAN, 0]),
        (pl.Series(["b", None, "a"], dtype=pl.Enum(["a", "z", "b"])), [1, NAN, 0]),
        (pl.Series(DAYS), SECONDS),
        (pl.Series([None, None, None]), [NAN, NAN, NAN]),
    ],
)
def test_column_types(column, expected):
    frame = (pl if isinstance(column, pl.Series) else pd).DataFrame({"c": column})
    assert_array_equal(Schema.learn(frame).encode(frame)[:, 0], expected)


def test_lists_may_mix_numbers_and_text():
    rows = [[1.5, "b"], [NAN, None], [2, "a"]]
    assert_array_equal(Schema.learn(rows).encode(rows), [[1.5, 1], [NAN, NAN], [2, 0]])


@pytest.mark.parametrize("chosen", [["zip"], [1], [False, True]])
def test_numbers_as_categories_survive_a_change_of_type(chosen):
    schema = Schema.learn(pd.DataFrame({"age": [1, 2], "zip": [70, 30]}), chosen)
    later = pd.DataFrame({"age": [1, 2, 3], "zip": [70.0, NAN, 50.0]})
    assert_array_equal(schema.encode(later)[:, 1], [1, NAN, NAN])


def test_mistakes_name_the_column():
    frame = pd.DataFrame({"age": [1, 2], "day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    with pytest.raises(ValueError, match="'agee'"):
        Schema.learn(frame, ["agee"])
    with pytest.raises(ValueError, match=r"'age' should hold numbers.*old"):
        Schema.learn(frame).encode(frame.assign(age=["1", "old"]))
    with pytest.raises(ValueError, match="'day' should hold dates"):
        Schema.learn(frame).encode(frame.assign(day=[1.5, 2.5]))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("names", ["xz", "xnb", "xtn", "xtnbi"])
def test_a_row_alone_is_read_as_among_others(library, names):
    columns = {
        "x": [0.5, None, 2.5],
        "z": [1.0, 2.0, 3.0],
        "t": ["u", None, "v"],
        "n": [3, 1, 2],
        "b": [True, False, True],
        "i": [2**60, 2**60 + 1, 7],
    }
    frame = library({name: columns[name] for name in names})
    schema = Schema.learn(frame, ["i"] if "i" in names else None)
    together = schema.encode(frame)
    assert_array_equal(together[:, 0], [0.5, np.nan, 2.5])
    assert_array_equal(np.vstack([schema.encode(frame[i : i + 1]) for i in range(3)]), together)
