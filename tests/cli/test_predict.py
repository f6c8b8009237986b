import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.metrics import log_loss, precision_score

import polymargin
from polymargin.tables import text

COMMAND = [sys.executable, "-m", "polymargin"]


@pytest.mark.parametrize("block_bytes", [2000, 2**20])
def test_rows_come_out_in_order_with_their_ids(run, penguins, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    ids = [f"{row:04}" for row in range(len(penguins))]
    shuffled = penguins.select(reversed(penguins.columns)).with_columns(id=pl.Series(ids))
    shuffled.write_csv("new.csv")
    run("predict model new.csv --proba --keep id -o out.csv")
    written = pl.read_csv("out.csv", schema_overrides={"id": pl.String})
    model, X = polymargin.load("model"), penguins.drop("species")
    assert written.columns == ["id", "prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert written["id"].to_list() == ids
    assert written["prediction"].to_list() == model.predict(X).tolist()
    np.testing.assert_allclose(written[:, 2:], model.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_few_rows_give_the_same_columns(run, penguins, n_rows):
    penguins.head(n_rows).write_csv("new.csv")
    assert run("predict model new.csv --proba").table.shape == (n_rows, 4)


def test_new_gaps_and_categories_are_as_in_python(run, penguins):
    X = penguins.drop("species").with_columns(year=pl.lit(None, pl.Float64), island=pl.lit("Skye"))
    X.write_csv("new.csv")
    result = run("predict model new.csv --proba")
    np.testing.assert_allclose(result.table[:, 1:], polymargin.load("model").predict_proba(X))
    assert "'Skye'" in result.err


def test_it_answers_in_a_pipe_before_the_input_ends(run):
    header, body = Path("penguins.csv").read_bytes().split(b"\n", 1)
    n_copies = text.BLOCK_BYTES // len(body) + 1
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", "model", "-"], **pipes) as process:
        process.stdin.write(header + b"\n" + body * n_copies)
        process.stdin.flush()
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()  # as `head` does
        process.stdin.close()
        assert b"Error" not in process.stderr.read()


def test_a_named_model_from_python_reads_a_file(run, penguins):
    X = penguins.select("body_mass_g", male=pl.col("sex") == "male", day=pl.date("year", 1, 31))
    X = X.with_columns(" " + penguins["island"].alias("island"))
    model = polymargin.MarginBoostClassifier().fit(X, penguins["species"] == "Gentoo")
    model.save("python")
    X.with_columns(y=penguins["species"] == "Gentoo").write_csv("new.csv")
    written = run("predict python new.csv --proba").table
    np.testing.assert_allclose(written["p_True"], model.predict_proba(X)[:, 1])
    error = json.loads(run("evaluate python new.csv --json").out)["error"]
    assert error == pytest.approx(1 - model.score(X, penguins["species"] == "Gentoo"))


def test_a_nameless_model_from_python_takes_columns_in_order(run):
    X, y = load_iris(return_X_y=True)
    model = polymargin.MarginBoostClassifier().fit(X, y)
    model.save("python")
    pl.DataFrame(X).with_columns(y=y).write_csv("named.csv")
    pl.DataFrame(X).write_csv("bare.csv", include_header=False)
    dump_svmlight_file(X, y, "iris.svm", zero_based=False)
    for data in ["named.csv --ignore y", "bare.csv --header-row 0", "iris.svm"]:
        assert run(f"predict python {data}").table["prediction"].to_list() == list(model.predict(X))
    assert "--ignore" in run("predict python named.csv", 1).err
    assert "--header-row 0" in run("predict python bare.csv", 1).err
    assert "Error " in run("evaluate python named.csv --target y").out
    assert "Classes (3): 0, 1, 2" in run("info python").out


def test_evaluation_agrees_with_scikit_learn(run, penguins):
    y = penguins["species"].shift(40, fill_value="Gentoo")
    penguins.with_columns(y).write_csv("new.csv")
    result = json.loads(run("evaluate model new.csv --weight year --json").out)
    model, X, weights = polymargin.load("model"), penguins.drop("species"), penguins["year"]
    assert result["error"] == pytest.approx(1 - model.score(X, y, weights))
    expected = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert result["log_loss"] == pytest.approx(expected)
    precision = precision_score(y, model.predict(X), average=None, sample_weight=weights)
    assert [each["precision"] for each in result["classes"]] == pytest.approx(precision)


def test_an_unseen_label_is_an_error_outside_the_loss(run, penguins):
    before = json.loads(run("evaluate model penguins.csv --json").out)
    pl.concat([penguins, penguins.with_columns(species=pl.lit("Emperor"))]).write_csv("new.csv")
    result = run("evaluate model new.csv --json")
    after = json.loads(result.out)
    assert "Emperor" in result.err
    assert after["error"] == pytest.approx((before["error"] + 1) / 2)
    assert after["log_loss"] == pytest.approx(before["log_loss"])


def test_info_describes_the_model(run):
    facts = json.loads(run("info model --json").out)
    assert (facts["target"], facts["rows"]) == ("species", 344)
    assert facts["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert facts["columns"]["categories"] == ["island", "sex"]
    assert f"error {facts['held_out']['error']:.2%}" in run("info model").out


def test_export_writes_a_model_that_onnxruntime_opens(run):
    run("export model -o model.onnx")
    assert onnxruntime.InferenceSession("model.onnx").get_outputs()
