"""Reading a training file, where nothing is known yet but the target's name."""

from dataclasses import dataclass, field, replace

import polars as pl
import scipy.sparse as sp

from polymargin.datasets.dataset import Dataset
from polymargin.datasets.labels import column, labelled_rows, read_weights, training_labels
from polymargin.features import Encoded, Schema
from polymargin.features.cells import Origin
from polymargin.features.frames import FileFrame
from polymargin.features.schema import FileNotes
from polymargin.features.units import group_numbers, time_ranks
from polymargin.limits import MAX_FEATURES, check_limit
from polymargin.tables.layout import without_totals
from polymargin.tables.libsvm import LABEL, read_libsvm, select_indices
from polymargin.tables.options import ReadOptions, Roles
from polymargin.tables.source import Source, open_source
from polymargin.tables.spelling import listing, quote
from polymargin.tables.table import Table, concatenate

REASONS = {"ignore": "you asked to ignore it", "group": "it gives the groups"}
_KINDS = "category", "number", "text"


@dataclass(frozen=True)
class TrainingFile:
    data: Dataset
    left_out: dict[str, str] = field(default_factory=dict)  # why, by column


def read_training_file(path: str, roles: Roles, options: ReadOptions) -> TrainingFile:
    with open_source(path, options) as source:
        origin = Origin(source.name, options, is_typed=False)
        if source.format == "libsvm":
            return _from_libsvm(source, roles, origin)
        names = [name for name, _ in roles.pairs()]
        as_text = [name for name, role in roles.pairs() if role not in ("number", "weight")]
        tables = without_totals(source.tables(names, as_text))
        return _from_table(concatenate(list(tables)), roles, origin)


def file_notes(roles: Roles, options: ReadOptions) -> FileNotes:
    return FileNotes(roles.target, roles.weight, options.missing, bool(options.keep_case))


def _from_libsvm(source: Source, roles: Roles, origin: Origin) -> TrainingFile:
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
    table, schema = (
        concatenate(tables),
        Schema(n_features, None, {}, FileNotes(first_index=first_index)),
    )
    labels, rows = training_labels(table, LABEL, origin), table.rows.to_numpy()
    return TrainingFile(Dataset(source.name, Encoded(schema, schema.encode(X)), labels, None, rows))


def _from_table(table: Table, roles: Roles, origin: Origin) -> TrainingFile:
    check_limit(len(table.header), MAX_FEATURES, "columns")
    target = roles.required_target(table.header)
    role_at = _locate_roles(table, roles)
    table = labelled_rows(table, target, origin)
    weights = read_weights(table, roles.weight, origin) if roles.weight else None
    if weights is not None:  # rows of weight 0 must not even sway how columns are read
        table, weights = table.filter(pl.Series(weights > 0)), weights[weights > 0]
    labels = training_labels(table, target, origin)

    target = table.header[table.locate([target])[0]]
    notes = file_notes(replace(roles, target=target), origin.options)
    X, left_out = _read_features(table, role_at, origin, notes)
    groups = group_numbers(column(table, roles.group, origin)) if roles.group else None
    times = time_ranks(column(table, roles.time, origin)) if roles.time else None
    data = Dataset(table.source, X, labels, weights, table.rows.to_numpy(), table, groups, times)
    return TrainingFile(data, left_out)


def _locate_roles(table: Table, roles: Roles) -> dict[int, str]:
    """Find each named column. The time is a column like any other, so it has no role here."""
    role_at: dict[int, str] = {}
    pairs = roles.pairs()
    for (name, role), position in zip(pairs, table.locate([n for n, _ in pairs]), strict=True):
        if role == "time" and role_at.get(position) != "target":
            continue
        if role_at.setdefault(position, role) != role:
            raise ValueError(
                f"The column {quote(name)} was given two roles: {role_at[position]} and {role}."
            )
    return role_at


def _read_features(
    table: Table, role_at: dict[int, str], origin: Origin, notes: FileNotes
) -> tuple[Encoded, dict[str, str]]:
    positions = [
        at for at, name in enumerate(table.header) if name and role_at.get(at, "text") in _KINDS
    ]
    names = [table.header[position] for position in positions]
    frame = FileFrame(table, names, origin, positions)
    columns = {k: frame.cells(k) for k in range(len(names))}
    kinds = {k: role_at[at] for k, at in enumerate(positions) if at in role_at}
    schema = Schema.of_columns(len(names), names, columns, kinds)
    unused, used = schema.unused, schema.used

    left_out = {}
    for position, name in enumerate(table.header):
        if reason := REASONS.get(role_at.get(position, "")) or unused.get(name):
            left_out[name] = reason
        elif not name and (table.text(position).str.strip_chars() != "").any():
            left_out[f"column {position + 1}"] = "it has no name"  # else a trailing separator
    if not used:
        reasons = listing(f"{quote(name)} ({reason})" for name, reason in left_out.items())
        advice = f" Left out: {reasons}. Use --numbers, --categories or --text to keep one."
        raise ValueError(f"{table.source} has no columns to learn from.{advice if reasons else ''}")
    schema = replace(schema.select(used), file=replace(notes, left_out=tuple(left_out)))
    table.locate([names[k] for k in used])  # refuses repeated names
    return Encoded(schema, schema.encode(frame.select(used))), left_out
