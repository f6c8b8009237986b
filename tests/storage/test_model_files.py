import copy
import errno
import hashlib
import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polymargin as pm
from polymargin.cli import main
from polymargin.estimators import ESTIMATORS
from polymargin.storage import container

# Written by released versions, and never to be rewritten: each must open in every later release.
FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.pm"))
FUZZ_TRIALS = int(os.environ.get("POLYMARGIN_FUZZ_TRIALS", 150))


def rows_for(path):
    """The rows whose predictions are saved beside a fixture."""
    if path.name.startswith("v1"):
        table = pd.read_csv(path.with_name("table.csv"), parse_dates=["day"])
    else:
        table = pd.read_json(path.with_name("raw.jsonl"), lines=True)
    return table[pm.load(path).feature_names_in_]


def test_every_estimator_has_a_fixture():
    assert {type(pm.load(path)).__name__ for path in FIXTURES} == set(ESTIMATORS)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_saved_models_open_whole_and_predict_the_same(path, tmp_path):
    model, expected = pm.load(path), pd.read_csv(path.with_suffix(".csv"))
    X = rows_for(path)
    assert_array_equal(model.predict(X), expected.pop("prediction"))
    output = getattr(model, "predict_proba", model.margin_vectors)
    assert_allclose(output(X), expected, atol=1e-5)
    model.save(tmp_path / "again.pm")
    assert repr(pm.load(tmp_path / "again.pm")) == repr(model)
    assert_array_equal(pm.load(tmp_path / "again.pm").margin_vectors(X), model.margin_vectors(X))


def test_a_command_line_model_of_format_1_reads_rows_as_it_did(tmp_path):
    folder = FIXTURES[0].parent
    pm.load(folder / "v1-command-line.polymargin").save(tmp_path / "again")
    for path in folder / "v1-command-line.polymargin", tmp_path / "again":
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "predict",
                    str(path),
                    str(folder / "untidy.csv"),
                    "--proba",
                    "-o",
                    str(tmp_path / "out"),
                ]
            )
        found, expected = map(pd.read_csv, [tmp_path / "out", folder / "v1-command-line.csv"])
        pd.testing.assert_frame_equal(found, expected, atol=1e-7)

        model = pm.load(path)
        X = pd.read_csv(folder / "untidy.csv", sep=";", decimal=",", keep_default_na=False)
        found = model.predict_proba(X[["town", "mass"]].assign(day="2024-01-01"))
        assert_allclose(found, pd.read_csv(folder / "v1-command-line-python.csv"), atol=1e-6)
        assert (model.schema_.file.target, model.training_["rows"]) == ("label", 60)


def test_parameters_and_notes_survive(tmp_path):
    table = pd.read_csv(FIXTURES[0].with_name("table.csv"))
    options = {"class_weight": {1: 2.0}, "cost_matrix": 1 - np.eye(2), "max_features": 1.0}
    model = pm.MarginBoostClassifier(**options, random_state=np.random.RandomState(0))
    model.fit(table[["size"]], table["label"].eq("oak").astype(int))
    model.metadata_["note"] = {"columns": ("a", None), "limit": float("inf")}
    model.save(tmp_path / "m")
    loaded = pm.load(tmp_path / "m")
    assert (loaded.class_weight, loaded.metadata_) == ({1: 2.0}, model.metadata_)
    assert isinstance(loaded.max_features, float)
    assert_array_equal(loaded.cost_matrix, model.cost_matrix)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)


def test_any_changed_or_missing_byte_is_reported(tmp_path):
    content = FIXTURES[0].read_bytes()
    for place in [*range(0, len(content), 211), len(content) - 70, len(content) - 1]:
        changed = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in changed, content[:place]:
            (tmp_path / "m").write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                pm.load(tmp_path / "m")


def test_foreign_and_newer_files_are_reported(tmp_path, monkeypatch):
    (tmp_path / "foreign").write_bytes(pickle.dumps(pm.MarginBoostClassifier()))
    with pytest.raises(ValueError, match="not a polymargin model"):
        pm.load(tmp_path / "foreign")
    with monkeypatch.context() as later:
        later.setattr(container, "FORMAT_VERSION", 99)
        container.write(tmp_path / "newer", {}, [])
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pm.load(tmp_path / "newer")


def test_a_file_that_unpacks_to_more_than_its_size_is_refused(tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(10**6))
        archive.comment = FIXTURES[0].read_bytes()[-88:]
    content = buffer.getvalue()[:-64]
    (tmp_path / "m").write_bytes(content + hashlib.sha256(content).hexdigest().encode())
    with pytest.raises(ValueError, match="unpacks to 1,000,000 bytes"):
        pm.load(tmp_path / "m")


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(failure, tmp_path, monkeypatch):
    def fail(descriptor):
        raise failure

    (tmp_path / "m").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        pm.load(FIXTURES[0]).save(tmp_path / "m")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def slots(tree):
    """Yield (container, key) for every value in a JSON tree."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from slots(tree[key])


def mutate(document, arrays, rng):
    def pick(options):
        return options[rng.integers(len(options))]

    if rng.random() < 0.4:
        places = list(slots(document["fitted"]))
        (holder, key), (other, other_key) = pick(places), pick(places)
        holder[key] = pick([-1, 0, 1, 2**40, 0.5, None, "x", [], copy.deepcopy(other[other_key])])
        return
    index = rng.integers(len(arrays))
    array = np.atleast_1d(arrays[index]).copy()
    if array.size and array.dtype.kind in "iufV" and rng.random() < 0.7:
        cells = array[pick(array.dtype.names)] if array.dtype.names else array
        value = np.array(pick([-1, 0, 1, 2, 3, 255, 256, 70_000, 2**31 - 1]))
        cells.flat[rng.integers(cells.size)] = value.astype(cells.dtype)
    else:
        array = pick([array[:-1], array[..., :1], array.T, array[:0], np.repeat(array, 2, axis=-1)])
    arrays[index] = array


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_altered_files_with_a_right_checksum_are_refused_or_safe(path, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    rng, (document, arrays), n_refused = np.random.default_rng(0), container.read(path), 0
    X, schema = rows_for(path), pm.load(path).schema_
    for _ in range(FUZZ_TRIALS):
        altered = copy.deepcopy(document), list(arrays)
        mutate(*altered, rng)
        container.write(tmp_path / "m", *altered)
        try:
            model = pm.load(tmp_path / "m")
        except ValueError:
            n_refused += 1
            continue
        # What loads must predict. It may be a sound model of other columns, so it gets gaps then.
        rows = (
            X
            if model.schema_ == schema
            else [dict.fromkeys(map(model.schema_.name, range(model.n_features_in_)))] * 5
        )
        assert model.margin_vectors(rows).shape == (len(rows), len(model.classes_))
        assert len(model.predict(rows)) == len(rows)
    assert 0 < n_refused < FUZZ_TRIALS


@pytest.mark.parametrize(
    ("record", "field", "value"),
    [("Kernel", "gamma", None), ("Kernel", "degree", 0.5), ("Design", "fills", "abcdef")],
)
def test_a_field_of_another_type_is_refused_on_loading(record, field, value, tmp_path):
    document, arrays = container.read(next(path for path in FIXTURES if "kernel" in path.stem))
    entries = (holder[key] for holder, key in slots(document) if key == "record")
    next(fields for name, fields in entries if name == record)[field] = value
    container.write(tmp_path / "m", document, arrays)
    with pytest.raises(ValueError, match=f"{record}.{field} cannot be"):
        pm.load(tmp_path / "m")


def test_a_subclass_is_refused_before_it_replaces_a_file(tmp_path):
    class Mine(pm.MarginBoostClassifier):
        pass

    (path := tmp_path / "model.pm").write_bytes(b"earlier")
    with pytest.raises(TypeError, match="subclass Mine"):
        Mine(n_estimators=1).fit([[0.0], [1.0]], [0, 1]).save(path)
    assert path.read_bytes() == b"earlier"
