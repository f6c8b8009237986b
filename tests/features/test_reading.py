"""Frames as analysts have them."""

import datetime as dt
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from polymargin import LinearMarginClassifier, MarginBoostClassifier
from polymargin.features import Schema
from polymargin.features.dates import calendar

NAN = np.nan


def frame(cells):
    return (pl if isinstance(cells, pl.Series) else pd).DataFrame({"c": cells})


def read(cells, later=None, **chosen):
    schema = Schema.learn(frame(cells), **chosen)
    return schema.encode(frame(cells if later is None else later))[:, 0]


def kind(cells):
    return Schema.learn(frame(cells)).encoder(0).kind


def year(seconds):
    return [(dt.datetime(1970, 1, 1) + dt.timedelta(seconds=each)).year for each in seconds]


@pytest.mark.parametrize("library", [pd.Series, pl.Series])
@pytest.mark.parametrize("n_copies", [1, 4000])  # long Polars columns take another path
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "?", None, "3"], [1.5, NAN, NAN, 3]),
        (["31", "?", "45", "7"], [31, NAN, 45, 7]),
        (["1.234,5", "0,5", "n/a", "2"], [1234.5, 0.5, NAN, 2]),
        (["1970-01-02", None, "13/01/1970", "NA"], [86_400, NAN, 12 * 86_400, NAN]),
        (["14:05", "2:05 PM", "00:00:30", None], [50_700, 50_700, 30, NAN]),
        (["20", "10", "20", None], [1, 0, 1, NAN]),
        (["3.1", "3.10", "3.9", "3.1"], [0, 1, 2, 0]),
        (["1970-02", "1970-01", "?", None], [31 * 86_400, 0, NAN, NAN]),
        (["2011-12", "2012-13", "2011-12", None], [0, 1, 0, NAN]),
        (["113803", "PC 17599", "113803", "7"], [0, 2, 0, 1]),
    ],
)
def test_text_is_read_as_what_it_spells(library, n_copies, cells, expected):
    assert_array_equal(read(library(cells * n_copies)), expected * n_copies)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (np.array([1, "NaT", 2], "m8[m]"), [60, NAN, 120]),
        (pl.Series([dt.time(0, 1), None, dt.time(1)]), [60, NAN, 3600]),
        (pd.Series([dt.time(0, 1), None, dt.time(1)]), [60, NAN, 3600]),
        (pl.Series([1, None, 3], dtype=pl.Int128), [1, NAN, 3]),
        (pd.Series(["b", None, "a"], dtype=pd.ArrowDtype(pa.string_view())), [1, NAN, 0]),
        (pd.Series(pd.PeriodIndex(["1970-02", None, "1970-01"], freq="M")), [31 * 86_400, NAN, 0]),
    ],
)
def test_rarer_types(cells, expected):
    assert_array_equal(read(cells), expected)
    if isinstance(cells, np.ndarray):
        assert_array_equal(Schema.learn(cells[:, None]).encode(cells[:, None])[:, 0], expected)


def test_a_slip_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"'12kg' in row 99.*categorical_features"):
        read([str(k / 4) for k in range(99)] + ["12kg"])


@pytest.mark.parametrize("ordered", [True, False])
def test_bands_with_a_gap_are_their_bands(ordered):
    age = np.append(np.arange(1, 90), NAN)
    bands = pd.cut(pd.Series(age), [0, 30, 60, 90])
    X = frame(bands if ordered else bands.cat.as_unordered())
    assert len(np.unique(Schema.learn(X).encode(X)[:-1], axis=0)) == 3


@pytest.mark.parametrize("estimator", [MarginBoostClassifier, LinearMarginClassifier])
def test_a_grade_that_training_lacks_lies_between_its_neighbours(estimator):
    def graded(cells):
        return frame(pd.Categorical(cells, list("FDCBA"), ordered=True))

    cells = np.random.default_rng(0).choice(list("FDBA"), 400, p=[0.1, 0.1, 0.1, 0.7])
    model = estimator().fit(graded(cells), np.select([cells == "A", cells == "F"], [2, 0], 1))
    assert model.predict(graded(list("FDCBA"))).tolist() == [0, 1, 1, 1, 2]


def test_a_code_is_one_level_however_it_is_written():
    later = pd.Series(["1.0", 1, 7.0, "7", " 7 "], dtype=object)
    assert_array_equal(read([1, 7], later, categorical_features=["c"]), [0, 0, 1, 1, 1])
    assert_array_equal(read(["007", "123"], [7, 123]), [0, 1])


def test_large_codes_in_an_array_stay_exact():
    X = 2**60 + np.array([[0], [1], [2]])
    assert_array_equal(Schema.learn(X, [0]).encode(X)[:, 0], [0, 1, 2])


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([2**60, 2**60 + 1] * 10, dtype="Int64"),
        pd.Series([True, False] * 10, dtype="boolean"),
    ],
)
def test_nullable_labels_come_back_as_given(labels):
    X = np.arange(20)[:, None] % 2
    predicted = MarginBoostClassifier().fit(X, labels).predict(X)
    assert (predicted.dtype, predicted.tolist()) == (labels.dtype.numpy_dtype, labels.tolist())


def test_common_case_variants_stay_apart_and_a_stray_one_merges():
    genotypes = Schema.learn(frame(["AA"] * 80 + ["Aa"] * 18 + ["aa"] * 2))
    assert genotypes.levels == {0: ["AA", "Aa", "aa"]}
    assert_array_equal(read(["Oslo"] * 50 + ["OSLO", "Rome"], ["OSLO", "oslo "]), [0, 0])


def test_a_habit_of_capitals_splits_no_level():
    towns = ["Oslo", "Paris", "Rome"]
    assert Schema.learn(frame(towns * 30 + [t.upper() for t in towns] * 10)).levels == {0: towns}


def test_dates_as_categories_match_however_they_are_given():
    days = pd.Series(pd.to_datetime(["2021-01-01", "2021-01-02"])).astype("category")
    assert_array_equal(read(days, ["2021-01-02", dt.date(2021, 1, 1)]), [1, 0])


@pytest.mark.parametrize("library", [pd.Series, pl.Series])
def test_calendar_parts_follow_the_local_clock(library):
    moments = pd.date_range("2024-01-01", periods=3000, freq="331min", tz="America/New_York")
    X = frame(library(pd.Series(moments)))
    schema = Schema.learn(X[:200])
    assert_array_equal(schema.encode(X)[:, schema.feature_names.index("c (hour)")], moments.hour)


def test_an_id_of_the_callers_is_kept_unless_it_only_counts():
    X = pd.DataFrame({"id": np.arange(99)[::-1], "product_id": np.arange(99) * 1001})
    assert list(Schema.learn(X).unused) == ["id"]


def test_na_is_a_level_only_beside_other_gaps():
    assert_array_equal(read(["NA", "EU", None] * 9)[:3], [1, 0, NAN])
    assert_array_equal(read(["NA", "EU", "AS"] * 9)[:3], [NAN, 1, 0])


def test_an_unseen_name_is_not_taken_for_no_name():
    names = [f"n{k % 50}" for k in range(500)]
    assert_array_equal(read([*names, None], ["new", None, "NA"]), [50, NAN, NAN])
    assert_array_equal(read(names, ["new", None]), [NAN, NAN])
    assert_array_equal(read([*names, "None", *[None] * 99], ["new", "None"]), [50, NAN])


def test_of_too_many_levels_the_commonest_are_kept():
    cells = [f"k{k}" for k in range(70_000)] + [f"k{k}" for k in range(60_000, 70_000)] * 3
    levels = Schema.learn(frame(cells)).levels[0]
    assert len(levels) < 2**16
    assert {"k60000", "k69999"} <= set(levels)


@pytest.mark.parametrize(
    ("cells", "later", "years"),
    [
        (["1/25/50", "1/25/65"], ["1/25/50", "1/25/65", "1/25/72"], [1950, 1965, 1972]),
        (["1/25/98", "1/25/03"], ["1/25/98", "1/25/03"], [1998, 2003]),
        (["1/25/1931", "1/25/1960"], ["1/25/24"], [1924]),
        (["1/25/2024", "1/25/2060"], ["1/25/75"], [2075]),
    ],
)
def test_the_century_follows_the_column(cells, later, years):
    assert year(read(cells, later)) == years


@pytest.mark.parametrize("cells", [["1/25/2020", "1/25/2024"], ["1/25/1850", "1/25/2020"]])
def test_a_century_in_doubt_is_named(cells):
    with pytest.raises(ValueError, match="century of '1/25/65' in row 0"):
        read(cells, ["1/25/65"])


def test_calendar_parts_agree_with_pandas():
    seconds = np.random.default_rng(0).integers(-9e9, 9e9, 5000)
    moments, parts = pd.to_datetime(seconds, unit="s"), calendar(seconds * 1.0, np.floor)
    for part, first in {"month": 1, "weekday": 0, "day": 1, "hour": 0, "minute": 0}.items():
        assert_array_equal(
            parts[part] + first, getattr(moments, part.replace("weekday", "day_of_week"))
        )


@pytest.mark.parametrize("estimator", [MarginBoostClassifier, LinearMarginClassifier])
def test_weekly_and_daily_patterns_carry_into_later_dates(estimator):
    minutes = np.sort(np.random.default_rng(0).integers(300_000, size=3000))
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")
    X, y = frame(moments.astype(str)), 2 * (moments.day_of_week > 4) + (moments.hour < 9)
    assert estimator().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.98


@pytest.mark.parametrize(
    "convert",
    [list, np.ndarray.tolist, pl.Series, lambda vectors: pl.Series(vectors.tolist())],
)
def test_lists_of_one_length_are_an_embedding(convert):
    vectors = np.arange(12.0).reshape(4, 3)
    schema = Schema.learn(frame(convert(vectors)))
    assert_array_equal(schema.encode(frame(convert(vectors))), vectors)
    assert_array_equal(schema.encode([{"c": None}, {"c": (1, 2, 3)}]), [[NAN] * 3, [1, 2, 3]])
    with pytest.raises(ValueError, match="lists of 3"):
        schema.encode({"c": [1, 2]})


def test_identifiers_are_left_out_unless_declared():
    names = [f"{k * 7919:x}z" for k in range(50)]
    assert (kind(names), kind(pd.Categorical(names))) == ("unused", "category")


def test_dicts_are_matched_by_key():
    X = pd.DataFrame({"size": [1.0, 2.0], "town": ["a", "b"]})
    schema = pickle.loads(pickle.dumps(Schema.learn(X)))
    assert_array_equal(schema.encode({"town": "B", "note": "?", "size": 3}), [[3, 1]])
    assert_array_equal(schema.encode([{"size": 3}, {"town": "a"}]), [[3, NAN], [NAN, 0]])
    assert_array_equal(schema.encode(X.to_dict("list")), schema.encode(X))
    assert pickle.loads(pickle.dumps(schema)) == schema
    with pytest.raises(ValueError, match="no key 'town'"):
        schema.encode({"size": 3, "twon": "a"})


@pytest.mark.filterwarnings("ignore:.*fork")
def test_rows_can_be_read_after_a_fork():
    X = pd.DataFrame({"day": ["31/01/2024", "1/2/2024"], "price": ["$5", "?"], "town": ["a", "b"]})
    schema = Schema.learn(pl.DataFrame(X.to_dict("list")))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(schema.encode, [X]).get(60), schema.encode(X))
