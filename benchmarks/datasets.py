"""The benchmark's data: sets read from a folder, Fashion-MNIST, and generated shapes."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import (
    load_breast_cancer,
    load_svmlight_files,
    load_wine,
    make_classification,
    make_friedman1,
    make_gaussian_quantiles,
)
from sklearn.feature_extraction.text import TfidfTransformer

FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class Split(NamedTuple):
    """Features are an array, a CSR matrix or, with categories, a frame; labels are integers."""

    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


def _split(X: Any, y: np.ndarray, n_train: int) -> Split:
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def _parquet(folder: Path) -> Split:
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    table = pd.concat([train, test], ignore_index=True).drop(columns="group", errors="ignore")
    y = np.unique(table.pop("label").to_numpy(), return_inverse=True)[1]
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    if text.empty:
        return _split(np.ascontiguousarray(table.to_numpy(np.float64)), y, len(train))
    table = table.astype({name: "category" if name in text else float for name in table})
    return _split(table.set_axis([f"x{i}" for i in range(table.shape[1])], axis=1), y, len(train))


def _svmlight(folder: Path) -> Split:
    paths = [str(folder / f"{part}.svm.gz") for part in ("train", "test")]
    train, y_train, test, y_test = load_svmlight_files(paths, zero_based=True)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(train)
    y_train, y_test = (np.searchsorted(np.unique(y_train), y) for y in (y_train, y_test))
    return Split(tfidf.transform(train), y_train, tfidf.transform(test), y_test)


def _fashion() -> Split:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((FASHION_FOLDER / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    parts = []
    for part in ("train", "t10k"):
        parts.append(read(f"{part}-images-idx3", 16).reshape(-1, 784).astype(np.float32))
        parts.append(read(f"{part}-labels-idx1", 8).astype(np.intp))
    return Split(*parts)


def _clusters(n_train: int, n_test: int, n_features: int, **shape: Any) -> Callable[[], Split]:
    def generate() -> Split:
        X, y = make_classification(n_train + n_test, n_features, random_state=0, **shape)
        return _split(X.astype(np.float32), y, n_train)

    return generate


def _rules() -> Split:
    """An exact function of interactions among six discrete features."""
    X = np.random.default_rng(0).integers(6, size=(15_000, 6))
    a, b, c, d, e, f = X.T
    y = np.where(a > b, (c + d) % 3, np.where((e > 2) ^ (f > 2), 3, 4 + (a == c)))
    return _split(X.astype(np.float32), y, 10_000)


def _high_cardinality() -> Split:
    """Class odds that add up over three category columns of up to 3,000 levels and a number."""
    rng, n_rows, n_classes = np.random.default_rng(0), 40_000, 8
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["x0", "x1", "x2"])
    logits = np.outer(table["x0"], rng.normal(size=n_classes))
    for n_levels in (20, 300, 3000):
        popularity = 1 / np.arange(5, n_levels + 5)
        codes = rng.choice(n_levels, n_rows, p=popularity / popularity.sum())
        logits += 1.5 * rng.normal(size=(n_levels, n_classes))[codes]
        table[f"c{n_levels}"] = pd.Categorical(rng.permutation(n_levels)[codes].astype(str))
    return _split(table, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), 30_000)


def _bundled(load: Callable[..., Any]) -> Split:
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return _split(X[order], y[order], len(y) // 2)


def _shells() -> Split:
    """Concentric shells in ten dimensions."""
    return _split(
        *make_gaussian_quantiles(n_samples=16_000, n_features=10, n_classes=5, random_state=0), 8000
    )


def _bands() -> Split:
    """Friedman's first regression problem, cut into eight classes."""
    X, value = make_friedman1(25_000, 15, random_state=0, noise=1)
    return _split(X, np.searchsorted(np.quantile(value, np.arange(1, 8) / 8), value), 15_000)


def _counts() -> Split:
    """Skewed counts with gaps, from twelve classes of uneven size."""
    rng = np.random.default_rng(0)
    y = rng.choice(12, 12_000, p=rng.dirichlet(np.full(12, 3)))
    rates = np.exp(rng.normal(size=40) + 0.3 * rng.normal(size=(12, 40)))[y]
    X = rng.poisson(rates * rng.gamma(3, size=(len(y), 1))).astype(np.float32)
    return _split(np.where(rng.random(X.shape) < 0.1, np.nan, X), y, 6000)


def _tiles() -> Split:
    """A turned board of coloured tiles among noise columns."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (30_000, 8))
    across, along = (
        np.floor(3 * (X[:, :2] @ axis)).astype(int) for axis in ([0.9, 0.3], [-0.3, 0.9])
    )
    return _split(X, rng.integers(6, size=(9, 9))[across, along], 20_000)


_ONE_CLUSTER = {"n_clusters_per_class": 1, "n_redundant": 0}
GENERATED: dict[str, Callable[[], Split]] = {
    "tall": _clusters(
        500_000, 50_000, 30, n_informative=15, n_classes=10, n_clusters_per_class=3, flip_y=0.05
    ),
    "2-classes": _clusters(20_000, 10_000, 30, n_informative=12, n_clusters_per_class=4),
    "100-classes": _clusters(
        10_000, 5_000, 20, n_informative=15, n_classes=100, class_sep=2, **_ONE_CLUSTER
    ),
    "1000-classes": _clusters(
        10_000, 5_000, 20, n_informative=18, n_classes=1000, class_sep=4, **_ONE_CLUSTER
    ),
    "5-features": _clusters(20_000, 10_000, 5, n_informative=5, n_redundant=0, n_classes=6),
    "5000-features": _clusters(
        1_000, 2_000, 5_000, n_informative=10, n_redundant=10, n_classes=3, class_sep=1.5
    ),
    "label-noise": _clusters(10_000, 10_000, 20, n_informative=8, n_classes=5, flip_y=0.4),
    "rare-classes": _clusters(
        20_000, 20_000, 20, n_informative=10, n_classes=6, flip_y=0, class_sep=1.5,
        weights=[0.8, 0.15, 0.03, 0.012, 0.005, 0.003],
    ),
    "rules": _rules,
    "many-categories": _high_cardinality,
    "wine": lambda: _bundled(load_wine),
    "breast-cancer": lambda: _bundled(load_breast_cancer),
    "shells": _shells,
    "bands": _bands,
    "counts": _counts,
    "tiles": _tiles,
}  # fmt: skip
# These played no part in choosing any default. Tuning on one must take it off this list.
UNTUNED = ["wine", "breast-cancer", "shells", "bands", "counts", "tiles"]
# Those of `benchmarks.raw`, and those whose test rows are other groups.
_RAW = {
    "banking77", "trec50", "pricerunner", "midwest_survey", "shelter_outcomes", "water_pumps",
    "mice_protein", "gas_drift",
}  # fmt: skip


def names(folder: Path) -> list[str]:
    """List every set that `load` can give."""
    stored = sorted({path.parent.name for path in folder.glob("*/train.*")} - _RAW)
    return [*stored, *(["fashion"] if FASHION_FOLDER.exists() else []), *GENERATED]


def load(name: str, folder: Path) -> Split:
    """Return a generated set, or the one in `folder / name`."""
    if name in GENERATED:
        return GENERATED[name]()
    if name == "fashion":
        return _fashion()
    folder = Path(folder, name)
    return _parquet(folder) if (folder / "train.parquet").exists() else _svmlight(folder)
