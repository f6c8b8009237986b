"""What `train` and `compare` print holds on rows that are really new."""

import json

import numpy as np
import polars as pl
import pytest


def subjects(column, n_subjects=40):
    """Rows that cluster by subject. The label is the subject's, and no more than that."""
    rng = np.random.default_rng(0)
    subject = np.arange(600) % n_subjects
    X = rng.normal(size=(n_subjects, 5))[subject] + 0.05 * rng.normal(size=(600, 5))
    names = {"mouse": [f"M{k}" for k in subject], "patient_id": subject * 7, "tag": subject * 7}
    return pl.DataFrame(X).with_columns(pl.Series(column, names[column]), y=subject % 3)


def test_copies_of_random_rows_do_not_flatter(run):
    rng = np.random.default_rng(0)
    once = pl.DataFrame(rng.normal(size=(500, 5))).with_columns(y=rng.integers(3, size=500))
    pl.concat([once, once]).write_csv("a.csv")
    result = json.loads(run("train a.csv -t y --json").out)["held_out"]
    low, high = result["error_interval"]
    assert low < 2 / 3 < high
    assert high - low > 0.17  # as wide as for 100 rows, not 200
    assert result["baseline_error"] == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize("column", ["mouse", "patient_id", "tag"])
def test_new_subjects_are_measured_without_being_asked(run, column):
    subjects(column).write_csv("a.csv")
    facts = json.loads(run("train a.csv -t y --json").out)
    assert facts["new_subjects"]["column"] == column
    assert facts["error"] < 0.1 < 0.4 < facts["new_subjects"]["error"]
    assert f"--group '{column}'" in run("info a.polymargin").out


def test_of_two_identifiers_the_one_that_tells_the_label_is_the_subject(run):
    rng = np.random.default_rng(0)
    source, shop = rng.integers(60, size=900), rng.integers(120, size=900)
    y = np.where(rng.random(900) < 0.25, rng.integers(3, size=900), source % 3)
    names = {"source": [f"P{i:03}" for i in source], "shop": [f"s{i}" for i in shop]}
    pl.DataFrame(names | {"y": y}).write_csv("a.csv")
    facts = json.loads(run("train a.csv -t y --json").out)
    assert facts["new_subjects"]["column"] == "source"
    assert facts["error"] < 0.3 < 0.5 < facts["new_subjects"]["error"]


def test_a_group_column_steers_the_split_and_is_no_feature(run):
    subjects("tag").write_csv("a.csv")
    facts = json.loads(run("train a.csv -t y --group tag --json").out)
    assert (facts["measured_on"], list(facts["left_out"])) == ("groups", ["tag"])
    assert facts["error"] > 0.4
    assert facts["held_out"]["rows"] == 600  # few groups, so each is held out in turn


@pytest.mark.parametrize("option", ["", "--group mouse"])
def test_compare_holds_out_whole_subjects(run, option):
    subjects("mouse").write_csv("a.csv")
    facts = json.loads(run(f"compare a.csv -t y --learner boost --loss logit --json {option}").out)
    assert facts["group"] == "mouse"
    assert facts["results"][0]["error"] > 0.4


@pytest.mark.parametrize("drifts", [True, False])
def test_the_latest_rows_are_reported_where_they_differ(run, drifts):
    rng = np.random.default_rng(0)
    day, x = rng.integers(300, size=1000), rng.normal(size=1000)
    dates = (np.datetime64("2024-01-01") + day).astype(str)
    pl.DataFrame({"when": dates, "x": x, "y": (x > 0) ^ (drifts & (day > 245))}).write_csv("a.csv")
    facts = json.loads(run("train a.csv -t y --json").out)
    assert facts["error"] < 0.1
    assert ("latest_rows" in facts) == drifts
    assert "new_subjects" not in facts
    assert (json.loads(run("train a.csv -t y --time when --json").out)["error"] > 0.5) == drifts


def test_info_says_what_was_measured_and_what_a_kernel_model_holds(run):
    assert "Held-out error" in run("info model").out
    trained = run("train penguins.csv -t species --test penguins.csv --learner kernel -o m").out
    for text in trained, run("info m").out:
        assert "Test error" in text
        assert "Held-out" not in text
        assert "holds training rows" in text
