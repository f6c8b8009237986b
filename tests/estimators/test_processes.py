"""Forks, second processes, read-only installs, Ctrl-C and leaks."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

import polymargin

X, Y = load_iris(return_X_y=True)
FIT_ALL = """
import numpy as np, polymargin as pm
from sklearn.datasets import make_classification
X, y = make_classification(3000, 8, n_informative=5, n_classes=4, random_state=0)
models = [
    pm.MarginBoostClassifier(n_jobs=2), pm.GentleBoostClassifier(n_estimators=2, n_jobs=2),
    pm.DiscreteBoostClassifier(n_estimators=2), pm.LinearMarginClassifier(n_jobs=2),
    pm.KernelMarginClassifier(n_jobs=2, max_rank=50),
]
expected = [model.fit(X, y).predict_proba(X) for model in models]
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(code, **options):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@posix_only
def test_a_forked_child_predicts_the_same_and_a_second_process_compiles_nothing():
    fork = """
import os
if os.fork() == 0:
    same = all(np.array_equal(m.predict_proba(X), p) for m, p in zip(models, expected))
    os._exit(0 if same else 1)
print(os.wait()[1])
"""
    assert run(FIT_ALL + fork) == "0\n"
    watch = "from numba.core import event\nwith event.install_recorder('numba:compile') as seen:\n"
    other_layouts = "for A in X[:1], X[::2], X.copy('F'): models[0].predict_proba(A)"
    assert run(f"{watch} exec({FIT_ALL + other_layouts!r})\nprint(len(seen.buffer))") == "0\n"


@posix_only
def test_works_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "polymargin"
    shutil.copytree(Path(polymargin.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in the folder's place stops root too
    environment = {"PYTHONPATH": str(tmp_path), "HOME": os.devnull}
    code = (
        "import polymargin as pm; pm.MarginBoostClassifier; from polymargin.losses import get_loss;"
        "print(pm.__file__, get_loss('logit').probabilities([[1.0, 1.0]]))"
    )
    assert run(code, env=environment) == f"{package / '__init__.py'} [[0.5 0.5]]\n"


@posix_only
def test_ctrl_c_ends_a_fit_and_leaves_the_earlier_model():
    model = polymargin.MarginBoostClassifier(n_estimators=3, n_jobs=2).fit(X, Y)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**9).fit(X, Y)
    assert model.n_iter_ == 3
    assert model.set_params(n_estimators=20).fit(X, Y).score(X, Y) > 0.95


def test_many_fits_leak_no_objects_or_threads(make):
    model = make(n_jobs=2)

    def census(n_fits):
        for _ in range(n_fits):
            model.fit(X, Y).predict_proba(np.tile(X, (80, 1)))
        gc.collect()
        return np.array([len(gc.get_objects()), threading.active_count()])

    before = census(3)
    assert (census(20) - before < [20, os.cpu_count()]).all()
