"""The recipes of docs/serving.md answer as the model does."""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from polymargin import LinearMarginClassifier, MarginBoostClassifier
from polymargin.export import to_onnx

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/serving.md").read_text("utf-8")
_, _, SERVER, MLFLOW = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)
START = """
server = make_server("model.onnx", port=0)
print(server.server_port, flush=True)
server.serve_forever()
"""
X = pd.read_csv(ROOT / "examples/penguins.csv")
Y = X.pop("species")


@contextmanager
def serving(model, folder):
    """Run the server where polymargin cannot be imported, and yield a function that posts to it."""
    onnx.save(to_onnx(model), folder / "model.onnx")
    code = f"import sys; sys.modules['polymargin'] = sys.modules['onnx'] = None\n{SERVER}{START}"

    def post(body):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("POST", "/", body)
            response = connection.getresponse()
            return response.status, json.load(response)

    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=folder, stdout=subprocess.PIPE
    ) as child:
        try:
            port = int(child.stdout.readline())
            yield post
        finally:
            child.terminate()


@pytest.mark.parametrize(
    "frame",
    [X, X.select_dtypes("number"), X.rename(columns={"sex": "label"}).astype({"year": "category"})],
    ids=["mixed", "numbers", "awkward"],
)
def test_the_server_answers_as_the_model_does(tmp_path, frame):
    model = MarginBoostClassifier().fit(frame, Y)
    with serving(model, tmp_path) as post:
        status, answers = post(frame.to_json(orient="records"))
    assert status == 200
    assert [answer["label"] for answer in answers] == model.predict(frame).tolist()
    shares = pd.DataFrame(answer["probabilities"] for answer in answers)[model.classes_]
    np.testing.assert_allclose(shares, model.predict_proba(frame), atol=1e-5)


def test_a_faulty_request_is_refused_and_the_server_goes_on(tmp_path):
    model = LinearMarginClassifier("crammer_singer", standardize=True).fit(X, Y)
    row = X[:1].to_json(orient="records")
    with serving(model, tmp_path) as post:
        for body in ["", "{", "[]", "[1]", row.replace("39.1", '"long"')]:
            assert post(body)[0] == 400
        assert post(row.replace("island", "isle")) == (
            400,
            {"error": "a row lacks the column 'island'"},
        )
        assert post(row) == (200, [{"label": model.predict(X[:1])[0]}])


def test_the_mlflow_folder_holds_the_model_file_and_no_pickle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    model = MarginBoostClassifier().fit(X, Y)
    model.save("penguins.polymargin")
    names = {"X": X, "model": model}
    exec(MLFLOW, names)
    np.testing.assert_array_equal(names["answers"].iloc[:, 1:], model.predict_proba(X))
    files = [path for path in Path("penguins-mlflow").rglob("*") if path.is_file()]
    assert Path("penguins.polymargin").read_bytes() in map(Path.read_bytes, files)
    assert not [path for path in files if path.read_bytes().startswith(b"\x80")]  # as pickles do
