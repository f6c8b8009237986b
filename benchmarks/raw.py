"""Raw tables as analysts get them: python -m benchmarks.raw DATA.

polymargin is timed from the frame as it was read. LightGBM's dates and categories are prepared
outside its time. The text peers get the text column alone, and are timed from its strings.
"""

import argparse
import importlib.util
import re
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.contestants import CONTESTANTS, OURS, THREADS
from benchmarks.timing import timed

TEXT_COLUMNS = {"banking77": "text", "trec50": "text", "pricerunner": "title"}
DATE_COLUMNS = {
    "midwest_survey": [],
    "shelter_outcomes": ["DateTime"],
    "water_pumps": ["date_recorded"],
}


def tf_idf_pipeline() -> Any:
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), token_pattern=r"\w+|\S")
    pieces = TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 5), min_df=2)
    return make_pipeline(make_union(words, pieces), LinearSVC(C=0.5, random_state=0))


class FastText:
    """fastText with scikit-learn's methods, for labels 0..m-1."""

    def fit(self, texts: list[str], y: np.ndarray) -> Self:
        import fasttext

        order = np.random.default_rng(0).permutation(len(y))  # it reads the file in order
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            lines = (f"__label__{y[row]} {self._spaced(texts[row])}\n" for row in order)
            path.write_text("".join(lines), "utf-8")
            self.model = fasttext.train_supervised(
                str(path), epoch=25, lr=1, wordNgrams=2, thread=THREADS, verbose=0
            )
        self.n_classes = y.max() + 1
        return self

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        found = np.zeros((len(texts), self.n_classes))
        labels, shares = self.model.predict([self._spaced(text) for text in texts], k=-1)
        for row, names, values in zip(found, labels, shares, strict=True):
            row[[int(name.removeprefix("__label__")) for name in names]] = values
        return found

    @staticmethod
    def _spaced(text: str) -> str:
        return " ".join(re.findall(r"\w+|\S", text.lower()))


def peers(name: str, table: pd.DataFrame) -> dict[str, tuple[Callable[[], Any], Any]]:
    """Return each peer's maker, and the table in the form that it takes."""
    if name in TEXT_COLUMNS:
        texts = table[TEXT_COLUMNS[name]].tolist()
        found = {"TF-IDF and LinearSVC": (tf_idf_pipeline, texts)}
        has_fasttext = importlib.util.find_spec("fasttext")
        return found | ({"fastText": (FastText, texts)} if has_fasttext else {})
    dates = {column: pd.to_datetime(table[column]).astype("int64") for column in DATE_COLUMNS[name]}
    typed = table.assign(**dates)
    typed = typed.astype(dict.fromkeys(typed.select_dtypes(exclude=["number", "bool"]), "category"))
    typed.columns = [f"x{position}" for position in range(typed.shape[1])]
    return {"LightGBM": (partial(CONTESTANTS["LightGBM"].make, typed), typed)}


def measure(make: Callable[[], Any], X: Any, y: np.ndarray, n_train: int) -> list[str]:
    """Return the error, the log-loss and the three times."""
    train, test, one, y_test = X[:n_train], X[n_train:], X[n_train : n_train + 1], y[n_train:]
    fit, model = timed(lambda: make().fit(train, y[:n_train]))
    has_shares = hasattr(model, "predict_proba")
    answer = model.predict_proba if has_shares else model.decision_function
    predict, found = timed(lambda: answer(test))
    one_row = timed(lambda: answer(one), repeats=101)[0]
    own = found[np.arange(len(y_test)), y_test]
    return [
        f"{100 * np.mean(found.argmax(axis=1) != y_test):.2f}",
        f"{-np.log(own.clip(1e-15)).mean():.3f}" if has_shares else "",
        *(f"{value:.3g}" for value in (fit, 1e3 * predict, 1e3 * one_row)),
    ]


def main() -> None:
    names = [*TEXT_COLUMNS, *DATE_COLUMNS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME/train.parquet and test.parquet")
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| set | model | error, % | log-loss | fit, s | predict, ms | one row, ms |")
    print("|---" * 7 + "|")
    for name in options.sets:
        parts = [pd.read_parquet(options.data / name / f"{p}.parquet") for p in ("train", "test")]
        table = pd.concat(parts, ignore_index=True)
        y = np.unique(table.pop("label").to_numpy(), return_inverse=True)[1]
        ours = partial(CONTESTANTS[OURS].make, table)
        ours().fit(table, y).predict_proba(table)  # compiles
        entrants = {OURS: (ours, table)} | ({} if options.alone else peers(name, table))
        for entrant, (make, X) in entrants.items():
            with threadpool_limits(THREADS):
                figures = measure(make, X, y, len(parts[0]))
            print("|", " | ".join([name, entrant, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
