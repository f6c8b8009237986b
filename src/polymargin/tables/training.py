"""Reading a training file, where nothing is known yet but the target's name."""

from dataclasses import dataclass, field

import polars as pl
import scipy.sparse as sp

from polymargin.limits import MAX_FEATURES, check_limit
from polymargin.tables.dataset import Dataset
from polymargin.tables.inference import Feature, LeftOut, infer_feature
from polymargin.tables.labels import labelled_rows, read_weights, training_labels
from polymargin.tables.layout import without_totals
from polymargin.tables.libsvm import LABEL, read_libsvm, select_indices
from polymargin.tables.options import IGNORED, ReadOptions, Roles
from polymargin.tables.recipe import Recipe
from polymargin.tables.source import Source, open_source
from polymargin.tables.spelling import listing, quote
from polymargin.tables.table import Table, concatenate


@dataclass(frozen=True)
class TrainingFile:
    data: Dataset
    recipe: Recipe
    left_out: dict[str, str] = field(default_factory=dict)  # why, by column


def read_training_file(path: str, roles: Roles, options: ReadOptions) -> TrainingFile:
    with open_source(path, options) as source:
        if source.format == "libsvm":
            return _from_libsvm(source, roles)
        names = [name for name, _ in roles.pairs()]
        as_text = [name for name, role in roles.pairs() if role in ("target", "category")]
        tables = without_totals(source.tables(names, as_text))
        return _from_table(concatenate(list(tables)), roles, options)


def _from_libsvm(source: Source, roles: Roles) -> TrainingFile:
    if any(role != "target" for _, role in roles.pairs()):
        raise ValueError(f"{source.name} is a LIBSVM file, which has no named columns to choose.")
    blocks, tables = zip(*read_libsvm(source), strict=True)
    first_index, has_zero = source.options.first_index, any(0 in X.indices for X in blocks)
    if first_index is None:
        first_index = 0 if has_zero else 1
    elif first_index and has_zero:
        raise ValueError(f"{source.name} has the index 0, so --first-index cannot be 1.")
    n_features = max(X.shape[1] for X in blocks) - first_index
    X = sp.vstack([select_indices(X, first_index, n_features) for X in blocks], format="csr")
    table = concatenate(tables)
    labels = training_labels(table.column(LABEL), source.options)
    recipe = Recipe(n_features, None, named=False, first_index=first_index)
    return TrainingFile(Dataset(source.name, X, labels, None, table.rows.to_numpy()), recipe)


def _from_table(table: Table, roles: Roles, options: ReadOptions) -> TrainingFile:
    check_limit(len(table.header), MAX_FEATURES, "columns")
    target_name = roles.required_target(table.header)
    role_at = _locate_roles(table, roles)
    table = labelled_rows(table, target_name, options)
    weights = read_weights(table, roles.weight, options) if roles.weight else None
    if weights is not None:  # rows of weight 0 must not even sway how columns are read
        table, weights = table.filter(pl.Series(weights > 0)), weights[weights > 0]
    target = table.column(target_name)
    labels = training_labels(target, options)

    features, left_out = _read_features(table, role_at, options)
    recipe = Recipe(
        n_features=len(features),
        columns=tuple(feature.column for feature in features),
        target=target.name,
        weight=roles.weight,
        separator=table.separator,
        missing=options.missing,
        keep_case=options.keep_case,
    )
    X = pl.DataFrame({feature.column.name: feature.values for feature in features})
    data = Dataset(table.source, X, labels, weights, table.rows.to_numpy())
    return TrainingFile(data, recipe, left_out)


def _locate_roles(table: Table, roles: Roles) -> dict[int, str]:
    role_at: dict[int, str] = {}
    pairs = roles.pairs()
    for (name, role), position in zip(pairs, table.locate([n for n, _ in pairs]), strict=True):
        if role_at.setdefault(position, role) != role:
            raise ValueError(
                f"The column {quote(name)} was given two roles: {role_at[position]} and {role}."
            )
    return role_at


def _read_features(
    table: Table, role_at: dict[int, str], options: ReadOptions
) -> tuple[list[Feature], dict[str, str]]:
    features, left_out = [], {}
    for position in range(len(table.header)):
        cells, role = table.cells(position), role_at.get(position)
        if role == "ignore":
            left_out[cells.name] = IGNORED
        elif not cells.name:
            if (cells.text.str.strip_chars() != "").any():  # else only a trailing separator
                left_out[f"column {position + 1}"] = "it has no name"
        elif role not in ("target", "weight"):
            match infer_feature(cells, table, options, kind=role):
                case Feature() as feature:
                    features.append(feature)
                case LeftOut(reason):
                    left_out[cells.name] = reason
    if not features:
        reasons = listing(f"{quote(name)} ({reason})" for name, reason in left_out.items())
        advice = f" Left out: {reasons}. Use --numbers or --categories to keep one."
        raise ValueError(f"{table.source} has no columns to learn from.{advice if reasons else ''}")
    table.locate([feature.column.name for feature in features])  # refuses repeated names
    return features, left_out
