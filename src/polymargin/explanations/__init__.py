"""What each column, and each word of a text, adds to each class's score."""

import datetime as dt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polymargin.estimators.base import MarginClassifier
from polymargin.explanations.models import Explainable, model_contributions, ngram_coefficients
from polymargin.extras import needs_extra
from polymargin.features import Schema
from polymargin.features.categories import Category
from polymargin.features.dates import Date
from polymargin.features.design import dense
from polymargin.features.frames import Frame
from polymargin.features.text import Text
from polymargin.limits import MAX_CONTRIBUTIONS, check_limit
from polymargin.linear.penalty import centred

if TYPE_CHECKING:
    import shap

__all__ = ["Contributions", "contributions", "explain", "explain_words"]

_EPOCH = dt.datetime(1970, 1, 1)
_MISSING = "(missing)"


class Contributions(NamedTuple):
    """`base + values.sum(axis=1)` are the margin vectors."""

    base: np.ndarray  # (classes,)
    values: np.ndarray  # (rows, columns, classes)
    numbers: np.ndarray  # (rows, columns): each cell as the first of its features
    shown: np.ndarray  # (rows, columns): each cell as a person would read it


def explain(estimator: MarginClassifier, X: Any, background: Any = None) -> "shap.Explanation":
    """Split the margin vectors of a boosted, linear or blended model among the columns of `X`.

    `values` has shape (rows, columns, classes), and `base_values + values.sum(axis=1)` is
    `estimator.margin_vectors(X)`. A category, date, embedding or text is one term.

    Trees are compared with their training rows. A linear model is compared with the mean of
    `background`; without it, with each number's training mean and all levels of a category alike.
    For a blend, a warning names the members whose contributions are estimated, such as a kernel's.
    """
    with needs_extra("explain"):
        import shap

    found, schema = contributions(estimator, X, background), estimator.schema_
    return shap.Explanation(
        found.values,
        base_values=np.tile(found.base, (len(found.values), 1)),
        data=found.numbers,
        display_data=found.shown if schema.encoders else None,
        feature_names=[schema.name(position) for position in range(schema.n_columns)],
        output_names=[str(label) for label in estimator.classes_],
    )


def contributions(estimator: MarginClassifier, X: Any, background: Any = None) -> Contributions:
    """Return what `explain` does as plain arrays, for which shap need not be installed."""
    model, schema = _explainable(estimator), estimator.schema_
    table = estimator._matched(X)
    n_values = table.shape[0] * schema.n_columns * model.n_classes
    check_limit(n_values, MAX_CONTRIBUTIONS, "contributions", "Explain fewer rows at a time.")
    matrix, threads = schema.encode(table, estimator._threads), estimator._threads
    columns = np.repeat(np.arange(schema.n_columns), np.diff(schema.starts))
    reference = None if background is None else estimator._encode(background)
    base, values = model_contributions(model, matrix, columns, reference, threads)
    firsts = matrix[:, schema.starts[:-1]]
    numbers = dense(firsts).astype(np.float64)
    return Contributions(base, values, numbers, _shown(numbers, table, schema))


def explain_words(estimator: MarginClassifier, X: Any) -> list[dict[str, dict[str, np.ndarray]]]:
    """Return `found[row][column][word]`: what a word of a text column adds to each class's score.

    Words are in lower case and in the order of the text. They share out the linear scores of its
    n-grams, measured from an empty text. What trees then make of those scores is no word's own.
    """
    model, schema = _explainable(estimator), estimator.schema_
    table = estimator._matched(X)
    found: list[dict[str, dict[str, np.ndarray]]] = [{} for _ in range(table.shape[0])]
    for position, encoder in schema.encoders.items():
        if not isinstance(encoder, Text):
            continue
        vocabulary, start = encoder.vocabulary, int(schema.starts[position]) + 1
        coefficients = ngram_coefficients(model, start, len(vocabulary))
        texts = [text or "" for text in _texts(table, position)]
        ngrams = vocabulary.transform(texts, estimator._threads)
        for row, text in enumerate(texts):
            words, shares = vocabulary.word_shares(text)
            own = slice(*ngrams.indptr[row : row + 2])
            terms = ngrams.data[own, None] * coefficients[ngrams.indices[own]]
            of_words = centred(shares[:, ngrams.indices[own]] @ terms)
            found[row][schema.name(position)] = dict(zip(words, of_words, strict=True))
    return found


def _explainable(estimator: MarginClassifier) -> Explainable:
    if not isinstance(estimator, MarginClassifier):
        raise TypeError(f"Expected a polymargin estimator; got a {type(estimator).__name__}.")
    estimator._require_fitted()
    if not isinstance(estimator.model_, Explainable):
        raise ValueError(
            f"A {type(estimator).__name__} has no exact contributions; boosted and linear models "
            "do. For an estimate, use shap.Explainer(estimator.margin_vectors, background)."
        )
    return estimator.model_


def _texts(table: Any, position: int) -> list[str | None]:
    if not isinstance(table, Frame):
        raise TypeError("Words can only be found in a table that holds the text.")
    return table.cells(position).texts()


def _shown(numbers: np.ndarray, table: Any, schema: Schema) -> np.ndarray:
    shown = numbers.astype(object) if schema.encoders else numbers
    for position, encoder in schema.encoders.items():
        if isinstance(encoder, Date):
            shown[:, position] = [
                _MISSING if np.isnan(seconds) else _EPOCH + dt.timedelta(seconds=seconds)
                for seconds in encoder.local(numbers[:, position])
            ]
        elif encoder.kind == "embedding":
            shown[:, position] = np.where(np.isnan(numbers[:, position]), _MISSING, "(embedding)")
        elif isinstance(encoder, Category | Text) and isinstance(table, Frame):
            shown[:, position] = [text or _MISSING for text in _texts(table, position)]
        elif schema.n_levels[first := schema.starts[position]]:
            names = np.array([_MISSING, *schema.level_names(first)], object)
            shown[:, position] = names[np.nan_to_num(numbers[:, position] + 1).astype(np.intp)]
        elif encoder.kind == "unused":
            shown[:, position] = "(unused)"
    return shown
