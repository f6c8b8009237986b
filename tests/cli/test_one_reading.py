"""One model file gives one answer: from the command line, from Python and from ONNX."""

import datetime as dt
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polymargin
from polymargin.export import to_onnx
from polymargin.features import Schema


def save(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


@pytest.fixture
def untidy(run):
    rng, n = np.random.default_rng(0), 600
    funders = ["ADRA", "Adra", " adra", "Unicef", "NA", "", "Oxfam"]
    funder = rng.choice(funders, n, p=[0.3, 0.005, 0.005, 0.2, 0.19, 0.2, 0.1])
    moment = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(600_000, size=n), "min")
    depth = rng.normal(size=n).round(2)
    label = np.where(moment.day_of_week > 4, "rest", np.where(funder == "NA", "far", "near"))
    save(
        "untidy.csv",
        funder=funder,
        village=[f"v{k}" if k > 9 else rng.choice(["", "?"]) for k in rng.integers(90, size=n)],
        postcode=rng.choice(["00123", "04567", "12345"], n),
        depth=np.where(rng.random(n) < 0.1, "-999", np.where(depth > 2, "?", depth.astype(str))),
        moment=moment.strftime("%d/%m/%Y %H:%M"),
        label=np.where(depth > 1, "deep", label),
    )
    return pd.read_csv("untidy.csv", dtype=str, keep_default_na=False).drop(columns="label"), moment


@pytest.mark.parametrize("learner", ["boost", "linear"])
def test_every_interface_gives_the_same_probabilities(run, untidy, learner):
    X, moment = untidy
    run(f"train untidy.csv -t label --missing -999 --learner {learner} --no-holdout")
    X.loc[:3, "village"], X.loc[4:6, "funder"] = "unseen", "unseen"
    X.loc[7:12, "funder"] = ["UNICEF", "  oxfam ", "Unicef.", "n/a", "Ox fam", " "]
    X.loc[13:15, "village"] = ["V20 ", "NULL", "None"]
    X.to_csv("new.csv", index=False)
    X.to_json("new.jsonl", orient="records", lines=True)
    expected = run("predict untidy.polymargin new.csv --proba").table[:, 1:].to_numpy()
    assert_allclose(run("predict untidy.polymargin new.jsonl --proba").table[:, 1:], expected)

    model, records = polymargin.load("untidy.polymargin"), X.to_dict("records")
    by_pandas = pd.read_csv("new.csv", keep_default_na=False, na_values=[""])
    for rows in X, by_pandas, pl.DataFrame(records), records:
        assert_allclose(model.predict_proba(rows), expected, atol=1e-6)
    one_by_one = np.vstack([model.predict_proba(record) for record in records[:40]])
    assert_allclose(one_by_one, expected[:40], atol=1e-6)

    inputs = {name: X[name].to_numpy(object) for name in ("funder", "village", "postcode")}
    inputs["depth"] = pd.to_numeric(X["depth"], errors="coerce").to_numpy()
    inputs["moment"] = (moment - pd.Timestamp(0)).total_seconds().to_numpy()
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(["probabilities"], inputs)[0], expected, atol=1e-5)
    assert model.metadata_ == {}


def test_python_and_the_command_line_train_the_same_model(run, untidy):
    run("train untidy.csv -t label --categories postcode --no-holdout")
    X, y = untidy[0], pd.read_csv("untidy.csv")["label"]
    model = polymargin.MarginBoostClassifier().fit(X, y)
    assert_allclose(polymargin.load("untidy.polymargin").predict_proba(X), model.predict_proba(X))


def test_a_warm_start_keeps_the_reading_and_the_notes(run, untidy):
    run("train untidy.csv -t label --missing -999 --set n_estimators=2")
    model = polymargin.load("untidy.polymargin")
    schema, model.metadata_["owner"] = model.schema_, "Kim"
    model.set_params(warm_start=True, n_estimators=4).fit(untidy[0], model.predict(untidy[0]))
    model.save("more")
    assert (polymargin.load("more").schema_, model.metadata_) == (schema, {"owner": "Kim"})
    assert "error" not in run("info more").out  # that figure was of another model
    assert json.loads(run("evaluate more untidy.csv --json").out)["rows"] == 600


@pytest.mark.parametrize("labels", [["1", "1,000"], ["2", "2.000"], ["7", "007"]])
def test_labels_that_are_other_numbers_stay_apart(run, labels):
    save("a.csv", x=[0, 1] * 10, y=labels * 10)
    assert json.loads(run("train a.csv -t y --json").out)["classes"] == sorted(labels)


def test_common_labels_that_differ_in_case_need_a_word_from_the_user(run):
    save("a.csv", x=[0, 1, 2] * 10, y=["AA", "Aa", "b"] * 10)
    assert "'AA', 'Aa' differ only in letter case" in run("train a.csv -t y", 1).err
    for flag, classes in ("--keep-case", ["AA", "Aa", "b"]), ("--merge-case", ["AA", "b"]):
        assert json.loads(run(f"train a.csv -t y --json {flag}").out)["classes"] == classes


def test_guarded_predictions_read_back_as_the_labels(run):
    save("a.csv", x=[0, 1, 2] * 10, y=["=A1", "+ve", "-2+3"] * 10)
    run("train a.csv -t y")
    run("predict a.polymargin a.csv --keep x -o out.csv")
    assert "\n0,'=A1" in Path("out.csv").read_text()
    assert json.loads(run("evaluate a.polymargin out.csv -t prediction --json").out)["error"] == 0


def test_bare_numbers_in_a_column_of_percentages_are_named(run):
    save("a.csv", rate=[f"{k}%" for k in range(2, 42)], y=[k > 20 for k in range(2, 42)])
    run("train a.csv -t y")
    save("shares.csv", rate=["0.1", "30%", "0.35"])
    assert run("predict a.polymargin shares.csv").table["prediction"].to_list() == [0, 1, 1]
    save("bare.csv", rate=[10])
    assert "column 'rate' held percentages" in run("predict a.polymargin bare.csv", 1).err
    with pytest.raises(ValueError, match="'rate' held percentages"):
        polymargin.load("a.polymargin").predict({"rate": 10})


def test_embeddings_and_times_in_parquet_are_features(run):
    rng = np.random.default_rng(0)
    vectors, hours = rng.normal(size=(300, 4)), rng.integers(24, size=300)
    times, y = [dt.time(hour) for hour in hours], (vectors[:, 2] > 0) + 2 * (hours > 11)
    pl.DataFrame({"vector": vectors.tolist(), "at": times, "y": y}).write_parquet("a.parquet")
    facts = json.loads(run("train a.parquet -t y --json").out)
    assert (facts["columns"]["embeddings"], facts["columns"]["numbers"]) == (["vector"], ["at"])
    assert facts["error"] < 0.1
    model = polymargin.load("a.polymargin")
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    found = session.run(["probabilities"], {"vector": vectors, "at": hours * 3600.0})[0]
    assert_allclose(found, run("predict a.polymargin a.parquet --proba").table[:, 1:], atol=1e-5)


def test_periods_and_zones_in_parquet_are_read_as_in_python(run):
    moments = pd.date_range("2024-01-01", periods=900, freq="1331min", tz="Europe/Oslo")
    X = pd.DataFrame({"month": moments.tz_localize(None).to_period("M"), "moment": moments})
    X.assign(y=moments.hour // 8).to_parquet("a.parquet")
    run("train a.parquet -t y --no-holdout")
    model = polymargin.load("a.polymargin")
    assert model.schema_ == replace(Schema.learn(X), file=model.schema_.file)
    seconds = model.schema_.encode(X)[:, model.schema_.starts[:-1]]
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert session.run(["label"], {"X": seconds})[0].tolist() == (moments.hour // 8).tolist()


def test_python_takes_the_table_that_the_command_line_was_trained_on(run, penguins):
    penguins.with_row_index("id").write_csv("a.csv")
    run("train a.csv -t species --ignore year --no-holdout")
    expected = run("predict a.polymargin a.csv").table["prediction"].to_list()
    for table in pd.read_csv("a.csv"), pl.read_csv("a.csv"):
        assert polymargin.load("a.polymargin").predict(table).tolist() == expected
    assert "as a date or a number" in run("train a.csv -t species --time island", 1).err
