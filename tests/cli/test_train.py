import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polymargin
from polymargin.cli.console import note
from polymargin.estimators.progress import progress_bar


def test_it_says_what_it_read_and_how_it_did(run, penguins):
    penguins.with_columns(void=None, day=pl.date("year", 1, 31)).with_row_index("id").write_csv(
        "a.csv"
    )
    result = run("train a.csv --target Species --ignore year")
    lines = result.out.splitlines()
    assert lines[:4] == [
        "Read 344 rows of 3 classes.",
        "Numbers (4): bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g",
        "Categories (2): island, sex",
        "Dates (1): day",
    ]
    assert [line.rpartition(": ")[2] for line in lines[4:7]] == ["id", "year", "void"]
    assert lines[7].startswith("Held-out error")
    assert lines[8:] == ["Saved a.polymargin"]
    assert "Fitting on all 344 rows" in result.err


def test_a_note_can_interrupt_the_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")  # makes Rich act as on a terminal
    with progress_bar(verbose=1):
        note("Compiling")
    assert "Compiling" in capsys.readouterr().err


def test_the_saved_model_is_the_estimator_on_all_rows(run, penguins):
    X = penguins.drop("species")
    expected = polymargin.MarginBoostClassifier(random_state=0).fit(X, penguins["species"])
    np.testing.assert_array_equal(
        polymargin.load("model").predict_proba(X), expected.predict_proba(X)
    )


def test_the_same_file_gives_the_same_bytes(run):
    run("train penguins.csv --target species -o again")
    assert Path("again").read_bytes() == Path("model").read_bytes()


def test_held_out_rows_are_not_trained_on(run):
    rng = np.random.default_rng(0)
    pl.DataFrame({"x": rng.random(300), "y": rng.integers(3, size=300)}).write_csv("noise.csv")
    line = "train noise.csv -t y --learner kernel --set gamma=1e6 --set C=100 --json"
    assert json.loads(run(line).out)["error"] > 0.5
    assert json.loads(run(line + " --test noise.csv").out)["error"] < 0.2


@pytest.mark.parametrize("learner", ["boost", "linear", "kernel", "gentle", "discrete"])
def test_each_learner_trains_and_predicts(run, penguins, learner):
    trained = json.loads(run(f"train penguins.csv -t species --learner {learner} -o m --json").out)
    assert trained["error"] < 0.1
    assert (run("predict m penguins.csv").table["prediction"] == penguins["species"]).mean() > 0.95
    assert polymargin.load("m").get_params().get("standardize", "auto") == "auto"


def test_settings_reach_the_estimator(run):
    run("train penguins.csv -t species --loss logit --set n_estimators=7 --set tol=none")
    model = polymargin.load("penguins.polymargin")
    assert (model.loss, model.n_estimators, model.tol) == ("logit", 7, None)


def test_weights_decide_between_labels(run):
    Path("a.csv").write_text("x,w,y\n" + "1,1,a\n1,1,a\n1,9,b\n" * 20)
    for options, expected in [("--weight w", "b"), ("--ignore w", "a")]:
        run(f"train a.csv -t y {options}")
        assert set(run("predict a.polymargin a.csv").table["prediction"]) == {expected}


def test_costs_are_read_as_true_by_predicted(run):
    Path("a.csv").write_text("x,y\n" + "1,10\n1,10\n1,10\n1,9\n1,2\n" * 20)
    Path("costs.csv").write_text(",10,9,2\n9,20,0,1\n10,0,1,5\n2,1,1,0\n")
    assert "mean cost" in run("train a.csv -t y --costs costs.csv").out
    assert polymargin.load("a.polymargin").costs_.tolist() == [[0, 1, 1], [1, 0, 20], [5, 1, 0]]
    assert set(run("predict a.polymargin a.csv").table["prediction"]) == {9}


def test_a_lone_row_keeps_its_class_column(run, penguins):
    pl.concat([penguins, penguins.head(1).with_columns(species=pl.lit("NA"))]).write_csv("a.csv")
    run("train a.csv -t species")
    assert run("predict a.polymargin a.csv --proba").table.columns[-1] == "p_NA"


def test_libsvm_goes_from_file_to_predictions(run):
    Path("a.svm").write_text("1 1:1 4:0.5\n2 2:1\n3 3:2\n" * 20)
    run("train a.svm --learner linear --set C=1")
    assert not polymargin.load("a.polymargin").standardize
    assert run("predict a.polymargin a.svm").table["prediction"].to_list() == [1, 2, 3] * 20
    assert json.loads(run("evaluate a.polymargin a.svm --json").out)["error"] == 0


def test_compare_ranks_learners_by_cross_validation(run):
    X = np.random.default_rng(0).normal(size=(300, 2))
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X.prod(axis=1) > 0}).write_csv("xor.csv")
    line = "compare xor.csv -t y --learner linear --learner kernel --loss coherence --set gamma=1"
    kernel, linear = json.loads(run(line + " --json").out)["results"]
    assert (kernel["learner"], linear["learner"]) == ("kernel", "linear")
    assert kernel["error"] < 0.15 < 0.3 < linear["error"]
    assert min(linear["error_std"], linear["log_loss_std"], linear["fit_time"]) > 0
    assert f"{linear['error']:.2%} +/- {linear['error_std']:.2%}" in run(line).out
