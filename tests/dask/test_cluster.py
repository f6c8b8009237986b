"""One file, so that parallel test runs by file start one cluster."""

import datetime as dt
import json
import os
import pickle
import signal
import time
import warnings
from contextlib import closing
from decimal import Decimal
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from polymargin import LinearMarginClassifier, MarginBoostClassifier, load
from polymargin.boosting.constants import Constants
from polymargin.boosting.fitting import fit_forest
from polymargin.cli import main
from polymargin.dask import DaskLinearMarginClassifier, DaskMarginBoostClassifier, WorkerLostError
from polymargin.dask.checkpoints import Checkpoint
from polymargin.dask.team import Team
from polymargin.features import Schema

pytestmark = pytest.mark.usefixtures("client")
AS_ON_A_CLUSTER = Constants(narrowed_rows=0, sharp_jump=np.inf)


def spread(*arrays):
    """Uneven partitions, of which one is empty."""
    n = arrays[0].shape[0]
    sizes = (n // 8, 0, n // 2, n - n // 8 - n // 2)
    return [da.from_array(a, (sizes, *a.shape[1:]), asarray=False) for a in arrays]


def error(model, X, y):
    return np.mean(model.predict(X) != y)


@pytest.fixture(scope="module")
def frames():
    """Partitions that each know other categories, labels included; one is empty."""
    rng = np.random.default_rng(0)
    parts = []
    for levels, size in [("abc", 400), ("a", 0), ("edc", 300), ("fb", 300)]:
        kind, x = rng.choice(list(levels), size), rng.normal(size=size)
        label = np.where(np.isin(kind, list("adf")), "odd", np.where(x > 0, "high", "low"))
        x[label == "odd"] *= np.where(rng.random((label == "odd").sum()) < 0.2, np.nan, 1)
        parts.append(pd.DataFrame({"kind": pd.Categorical(kind), "x": x, "label": label}))
    lazy = dd.from_map(lambda k: parts[k], range(4), meta=parts[0]).clear_divisions()
    lazy["kind"] = lazy["kind"].cat.as_unknown()
    return lazy, pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    "parameters",
    [
        {"standardize": True, "class_weight": "balanced"},
        {"loss": "logit", "penalty": "l1", "C": 0.01},
        {"loss": "pairwise_coherence", "penalty": "elasticnet", "fit_intercept": False},
        {"loss": "constrained_coherence", "penalty": "group", "C": 0.01},
        {"loss": "crammer_singer", "tol": 1e-5},
    ],
    ids=lambda parameters: parameters.get("loss", "coherence"),
)
def test_linear_objective_equals_that_of_one_machine(data, parameters):
    X, y = data[0][::4] * np.geomspace(0.1, 10, 8) + 3, data[1][::4]
    weights = np.random.default_rng(0).integers(3, size=len(y)).astype(float)
    local = LinearMarginClassifier(**parameters).fit(X, y, weights)
    model = DaskLinearMarginClassifier(**parameters).fit(*spread(X, y, weights))
    assert model.objective_ == pytest.approx(local.objective_, rel=1e-4)
    assert np.mean(model.predict(X) == local.predict(X)) > 0.98


def test_boosting_on_partitions_sorted_by_class_matches_one_machine(data):
    X, y, X_test, y_test = data
    local = MarginBoostClassifier().fit(X, y)
    model = DaskMarginBoostClassifier().fit(*spread(X, y))
    assert len(model.validation_curve_)
    assert model.n_iter_ < model.settings_["n_estimators"]
    assert error(model, X_test, y_test) < error(local, X_test, y_test) + 0.01


def test_histograms_add_up_to_the_trees_of_one_machine(data):
    X, y = np.digitize(data[0], [-2, -1, 0, 1, 2]).astype(float), data[1]
    exact = {"max_samples": 1.0, "max_features": 1.0, "rows_per_threshold": 0, "max_leaf_nodes": 6}
    local = MarginBoostClassifier(n_estimators=2, **exact).fit(X, y)
    model = DaskMarginBoostClassifier(n_estimators=2, **exact).fit(*spread(X, y))
    assert_allclose(model.margin_vectors(X), local.margin_vectors(X), atol=1e-4)


@pytest.mark.parametrize("n_sparse", [0, 200])
def test_merged_bins_add_up_to_the_trees_of_one_machine(data, n_sparse):
    """A leaf merges up to 60 bins into a few. Only one machine narrows ranges and sharpens."""
    rng, y = np.random.default_rng(0), data[1]
    words = rng.random((len(y), n_sparse)) < 0.01 + 0.02 * (y[:, None] == np.arange(n_sparse))
    X = np.hstack([(data[0] * 5).round().clip(-30, 30), words])
    X[::7, 0] = np.nan
    parameters = {"n_estimators": 2, "max_samples": 1.0, "max_leaf_nodes": 12}
    model = DaskMarginBoostClassifier(**parameters).fit(*spread(X, y))
    options = {"n_levels": model.schema_.n_levels, "loss": model.loss_, "seed": model.seed_}
    local, unmerged = (
        fit_forest(
            X, y, np.ones(len(y)), n_classes=4, chosen=chosen, constants=AS_ON_A_CLUSTER, **options
        ).forest.scores(X, 1)
        for chosen in (parameters, parameters | {"rows_per_threshold": 0})
    )
    assert_allclose(model.margin_vectors(X), local, atol=1e-4)
    assert np.abs(local - unmerged).max() > 0.05


def test_merged_bins_still_close_in_on_narrow_classes():
    X = np.tile(np.arange(200.0), 10)[:, None]
    y = (X[:, 0] // 7 % 3).astype(int)
    model = DaskMarginBoostClassifier(n_estimators=15, max_leaf_nodes=128, max_bins=255)
    assert error(model.fit(*spread(X, y)), X, y) == 0
    rounds_of_four_trees = model.traffic_.round_trips / 15
    assert rounds_of_four_trees < 4 * 8  # a few for each tree, not one for each of its 128 leaves


def test_mostly_zero_rows():
    X = sp.random_array((1200, 600), density=0.02, format="csr", random_state=0)
    y = (X[:, :20].sum(axis=1) > 0).astype(int)
    lazy = spread(sp.csr_matrix(X), y)
    assert error(DaskMarginBoostClassifier(n_estimators=15).fit(*lazy), X, y) < 0.02
    expected = LinearMarginClassifier().fit(X, y).objective_
    assert DaskLinearMarginClassifier().fit(*lazy).objective_ == pytest.approx(expected, rel=1e-4)


def test_rows_of_weight_zero_leave_no_trace(data):
    X, y = data[:2]
    plain = [da.from_array(a, (1000, *a.shape[1:])) for a in (X, y, np.ones(len(y)))]
    junk = np.full((10, 8), 5e4), np.full(10, 3), np.zeros(10)
    padded = [da.concatenate([b, a]) for a, b in zip(plain, junk, strict=True)]
    first, second = (DaskMarginBoostClassifier(n_estimators=3).fit(*d) for d in (plain, padded))
    assert_array_equal(first.margin_vectors(X), second.margin_vectors(X))


def test_weights_set_the_probabilities():
    X, y = np.zeros((400, 1)), np.arange(400) // 200
    model = DaskMarginBoostClassifier("logit", n_estimators=20).fit(*spread(X, y, 1 + 2.0 * y))
    assert_allclose(model.predict_proba(X[:1]), [[0.25, 0.75]], atol=1e-3)


def test_validation_rows_stop_the_fit_and_teach_nothing(data):
    X, y, X_val, y_val = data
    wrong = np.append((y_val[:-1] + 1) % 4, 7)
    model = DaskMarginBoostClassifier(n_estimators=100)
    with pytest.warns(UserWarning, match=r"\[7\]"):
        model.fit(*spread(X, y), **dict(zip(["X_val", "y_val"], spread(X_val, wrong), strict=True)))
    assert model.n_iter_ < 30
    assert error(model, X_val, y_val) < 0.4


def test_warm_start_keeps_the_earlier_rounds(data):
    X, y = data[:2]
    model = DaskMarginBoostClassifier(n_estimators=2, warm_start=True).fit(*spread(X, y))
    before = model.margin_vectors(X)
    stages = list(model.set_params(n_estimators=4).fit(*spread(X, y)).staged_margin_vectors(X))
    assert len(stages) == 4
    assert_allclose(stages[1], before, atol=1e-5)


@pytest.mark.parametrize(
    "estimator", [DaskMarginBoostClassifier(n_estimators=10), DaskLinearMarginClassifier(C=100)]
)
def test_frames_from_fit_to_saved_model(frames, estimator, tmp_path):
    lazy, whole = frames
    X, X_whole = lazy[["kind", "x"]], whole[["kind", "x"]]
    model = clone(estimator).fit(X, lazy["label"])
    assert model.schema_.levels == {0: list("abcdef")}
    assert error(model, X_whole, whole["label"]) < 0.02
    labels, probabilities = dask.compute(model.predict(X), model.predict_proba(X))
    assert list(probabilities.columns) == ["high", "low", "odd"]
    model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert type(copy).__name__ == type(model).__name__.removeprefix("Dask")
        assert_array_equal(copy.predict(X_whole), labels)
        assert_allclose(copy.predict_proba(X_whole), probabilities)


def test_predictions_are_lazy(data):
    X, y = data[:2]
    model = DaskLinearMarginClassifier().fit(*spread(X, y > 1))
    broken = spread(X)[0].map_blocks(lambda block: 1 / 0, meta=X[:0])
    assert model.predict_proba(broken).shape == (len(X), 2)
    for method in "predict", "decision_function", "margin_vectors", "predict_log_proba":
        lazy = getattr(model, method)(spread(X)[0].rechunk({1: 3}))
        assert isinstance(lazy, da.Array)
        assert_allclose(lazy.compute(), getattr(model, method)(X))
    assert model.score(*spread(X, y > 1)) == model.score(X, y > 1)


def test_chunks_of_unknown_size(data):
    X, y = spread(*data[:2])
    X, y = X[y > 0][:, da.ones(8, dtype=bool)], y[y > 0]
    assert np.isnan(X.shape).all()
    model = DaskLinearMarginClassifier().fit(X, y)
    assert model.score(X, y, y) == model.score(*dask.compute(X, y, y))


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5]])
def test_predicted_labels_can_be_written_to_parquet(frames, labels, tmp_path):
    lazy, whole = frames
    y = np.array(labels, object)[(whole["x"] > 0).to_numpy(int)]
    model = DaskLinearMarginClassifier().fit(*spread(whole[["x"]].to_numpy(), y))
    with dask.config.set(scheduler="sync"), warnings.catch_warnings(action="ignore"):  # of names
        model.predict(lazy[["x"]]).to_frame("label").to_parquet(tmp_path)
    expected = model.predict(whole[["x"]].to_numpy())
    assert pd.read_parquet(tmp_path)["label"].tolist() == expected.tolist()


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (-1, 1), (3, 3)])
def test_a_prediction_task_takes_one_thread_unless_told(data, n_jobs, expected):
    X, y = spread(*data[:2])
    model = DaskLinearMarginClassifier(n_jobs=n_jobs).fit(X, y)
    with (
        mock.patch("polymargin.estimators.base.thread_count", return_value=1) as thread_count,
        warnings.catch_warnings(action="ignore"),  # of a local scheduler beside a client
    ):
        model.predict(X).compute(scheduler="sync")
    assert {call.args for call in thread_count.call_args_list} == {(expected,)}
    assert model.n_jobs == n_jobs


@pytest.mark.parametrize("direct", [True, False])
def test_a_worker_that_forgot_its_state_counts_as_lost(client, monkeypatch, direct):
    """So does one that was restarted at the same address."""
    monkeypatch.setattr(client, "direct_to_workers", direct)
    with closing(Team()) as team:
        team.settle(dict, dict.fromkeys(team.threads, ()))
        with pytest.raises(KeyError):
            team.call(dict.pop, "an error of the state's own")
        client.run(lambda dask_worker: dask_worker.state.actors.clear())
        with pytest.raises(WorkerLostError):
            team.call(len)


def test_calls_can_go_through_the_scheduler(data, client, monkeypatch):
    rows = spread(*data[:2])
    direct = DaskMarginBoostClassifier(n_estimators=2).fit(*rows)
    monkeypatch.setattr(client, "direct_to_workers", False)
    assert_array_equal(clone(direct).fit(*rows).model_.values, direct.model_.values)


def test_mistakes_get_clear_errors(data):
    X, y = spread(*data[:2])
    model = DaskMarginBoostClassifier()
    with pytest.raises(TypeError, match="must be a Dask array"):
        model.fit(*data[:2])
    with pytest.raises(ValueError, match="same partitions"):
        model.fit(X, y[:100])
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X, X[:, 0])
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X + np.inf, y)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, y * 0)
    with pytest.raises(ValueError, match="overflow"), np.errstate(over="ignore"):
        DaskLinearMarginClassifier(class_weight={0: 1e300}).fit(X, y, y + 1e300)
    with pytest.raises(TypeError, match="in memory"):
        DaskLinearMarginClassifier().path(X, y)


def test_command_line(frames, client, tmp_path, monkeypatch, capsys):
    def run(line, code=0):
        with pytest.raises(SystemExit) as ending:
            main(line.split())
        output = capsys.readouterr()
        assert ending.value.code == code, output.err
        return output

    monkeypatch.chdir(tmp_path)
    whole = frames[1].assign(note="same")
    whole.to_csv("all.csv", index=False)
    whole.loc[:2, "label"] = None
    for k in range(2):
        whole[500 * k : 500 * (k + 1)].to_parquet(f"part{k}.parquet", index=False)
    train = f"train part*.parquet --scheduler {client.scheduler.address} --ignore note --target"
    output = run(f"{train} label --set n_estimators=10 --test all.csv --json --checkpoint state")
    assert "3 rows without a label" in output.err
    assert json.loads(output.out)["rows"] == 997
    evaluation = json.loads(run("evaluate model.polymargin all.csv --json").out)
    assert evaluation["error"] == json.loads(output.out)["error"] < 0.02
    run(f"{train} label --learner linear -o linear")
    assert len(run("predict linear all.csv").out.splitlines()) == 1001
    assert "label" in run(f"{train} lable", code=1).err
    assert "also an input" in run(f"{train} label -o part0.parquet", code=1).err


def test_a_killed_worker_stops_the_fit_and_its_checkpoint_resumes(data, client, tmp_path):
    X, y = data[:2]
    model, path = DaskMarginBoostClassifier(tol=0.2), tmp_path / "checkpoint"
    expected = clone(model).fit(*spread(X, y))
    address, pid = client.run(os.getpid).popitem()
    write = Checkpoint._write

    def write_then_kill(checkpoint, progress, seed):
        write(checkpoint, progress, seed)
        if progress.builder.n_rounds == 5:
            os.kill(pid, signal.SIGKILL)

    with (
        mock.patch.object(Checkpoint, "_write", write_then_kill),
        pytest.raises(WorkerLostError, match=address),
    ):
        model.fit(*spread(X, y), checkpoint=path, checkpoint_interval=0)
    assert not hasattr(model, "model_")

    for _ in range(600):  # the scheduler may still list the dead worker
        if len(client.nthreads().keys() - {address}) == 2:
            break
        time.sleep(0.1)
    with pytest.raises(ValueError, match="not a checkpoint of a fit with these data"):
        model.fit(*spread(X + 1, y), checkpoint=path)
    model.fit(*spread(X, y), checkpoint=path)
    assert not path.exists()
    assert model.traffic_.round_trips < expected.traffic_.round_trips
    assert_allclose(model.validation_curve_, expected.validation_curve_)
    assert_allclose(model.margin_vectors(X), expected.margin_vectors(X))


def test_columns_are_read_as_on_one_machine():
    rng = np.random.default_rng(0)
    days, cents = rng.integers(60, size=900), rng.integers(1000, size=900)
    X = pd.DataFrame(
        {
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in days],
            "price": [Decimal(int(cent)).scaleb(-2) for cent in cents],
            "town": ["Oslo", "Rome"] * 449 + ["OSLO", None],
            "late": [None] * 600 + ["1.5", "?", "2"] * 100,
            "name": [f"{k * 7919:x}z" for k in range(900)],
        }
    )
    y = pd.Series((days > 30) + 2 * (cents > 500))
    lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = DaskMarginBoostClassifier(n_estimators=10).fit(lazy.drop(columns="y"), lazy["y"])
    assert_array_equal(model.schema_.encode(X), Schema.learn(X).encode(X))
    assert model.score(X, y) > 0.98


def test_a_cluster_applies_missing_to_its_training_files(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.where(np.arange(400) % 4, np.arange(400) / 7, -999)
    pd.DataFrame({"x": x, "y": np.where(x < 0, "gap", ["low"] * 399 + ["?"])}).to_parquet(
        "a.parquet"
    )
    line = f"train {tmp_path}/a.parquet -t y --scheduler {client.scheduler.address} --missing -999"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), "--missing", "?", "--set", "n_estimators=5"])
    model = load("a.polymargin")
    assert model.classes_.tolist() == ["gap", "low"]
    assert model.predict([{"x": None}, {"x": -999}, {"x": -5}]).tolist() == ["gap", "gap", "low"]
