"""From Dask collections to checked, encoded rows on the workers.

The client learns only each partition's labels, their weights and a digest of its columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Future

from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.estimators.base import has_string_names
from polymargin.features import Matrix, Schema
from polymargin.features.cells import Digest, Origin
from polymargin.features.frames import Frame, as_rows
from polymargin.features.schema import columns_to_read

_DIGESTED_VALUES = 2**19  # of one column, from all partitions together


class Block(NamedTuple):
    """Encoded rows of positive weight."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    units: Any = None  # their groups or times, as given

    @classmethod
    def stack(cls, blocks: Sequence["Block"]) -> Self:
        """Put blocks below one another."""
        Xs, ys, weights, _ = zip(*blocks, strict=True)
        X = sp.vstack(list(map(sp.csr_array, Xs))) if any(map(sp.issparse, Xs)) else np.vstack(Xs)
        return cls(X, np.concatenate(ys), np.concatenate(weights))


class Census(NamedTuple):
    """Sorted labels with, for each, the total weight and the number of rows that have weight."""

    labels: np.ndarray
    totals: np.ndarray
    counts: np.ndarray


class _Partition(NamedTuple):
    """Rows as the user gave them; `codes` are positions in the census's labels."""

    X: Any
    codes: np.ndarray
    weights: np.ndarray
    census: Census
    units: Any

    def kept(self, factors: np.ndarray) -> tuple[Matrix | Frame, np.ndarray, np.ndarray]:
        """Weigh each label by its factor, and drop the rows of weight zero."""
        table, weights = as_rows(self.X), self.weights * factors[self.codes]
        rows = np.flatnonzero(weights)
        return table if weights.all() else table[rows], self.codes[rows], weights[rows]


@dataclass
class Partitions:
    """The partitions that have rows, as futures, and what each weighs under `factors`."""

    team: Team
    futures: list[Future]
    censuses: list[Census]
    labels: np.ndarray
    factors: np.ndarray  # by which the weights of each of the labels are multiplied

    @classmethod
    def read(cls, team: Team, X: Any, y: Any, sample_weight: Any, **units: Any) -> Self:
        """Start computing the collections, and check their labels and weights.

        `units` are `groups` and `time`, of which one may be given.
        """
        if not dask.is_dask_collection(X) or X.ndim != 2:
            raise TypeError(
                "X must be a Dask array of two dimensions or a Dask data frame. "
                "For data in memory, use the estimator without 'Dask' in its name."
            )
        X = in_whole_rows(X)
        units = {name: column for name, column in units.items() if column is not None}
        if len(units) > 1:
            raise ValueError("Give groups or time, not both.")
        columns = [_pieces(X), _pieces_like(X, y, "y"), [None] * X.npartitions]
        if sample_weight is not None:
            columns[2] = _pieces_like(X, sample_weight, "sample_weight")
        columns += [_pieces_like(X, column, name) for name, column in units.items()]
        tasks = [dask.delayed(_check)(*pieces) for pieces in zip(*columns, strict=True)]
        futures = team.client.compute(tasks, optimize_graph=False)
        censuses = team.gather(team.client.map(_census, futures))
        filled = [k for k, census in enumerate(censuses) if census]
        if not filled:
            raise ValueError("X has no rows.")
        censuses = [censuses[k] for k in filled]
        labels = [census.labels for census in censuses]
        if len({part.dtype.kind in "biuf" for part in labels}) > 1:  # else numbers become text
            labels = [part.astype(object) for part in labels]
        merged = targets.distinct_labels(np.concatenate(labels))
        return cls(team, [futures[k] for k in filled], censuses, merged, np.ones(len(merged)))

    @property
    def totals(self) -> np.ndarray:
        """The weight of each label."""
        totals = np.zeros(len(self.labels))
        for census in self.censuses:
            totals[targets.encode_labels(census.labels, self.labels)] += census.totals
        return totals * self.factors

    @property
    def n_rows(self) -> int:
        """The number of rows of positive weight."""
        return sum(size for size, *_ in self._weighed())

    def learn_schema(self, *chosen: Any, origin: Origin | None = None) -> tuple[Schema, bool]:
        """Return the columns of all partitions, and whether they have names.

        `chosen` are the arguments of `Schema.learn`.
        """
        weighed = self._weighed()
        size = max(_DIGESTED_VALUES // len(weighed), 1000)
        futures = [
            self.team.client.submit(_describe, future, factors, size, *chosen)
            for _, future, _, factors in weighed
        ]
        first, *others = described = self.team.gather(futures)
        if any((d.n_columns, d.names) != (first.n_columns, first.names) for d in others):
            raise ValueError("All partitions must have the same columns, in the same order.")
        columns = {
            position: Digest.join(
                [d.digests[position] for d in described if position in d.digests],
                origin or Origin(is_typed=first.names is not None),
            )
            for position in sorted({position for d in described for position in d.digests})
        }
        schema = Schema.of_columns(first.n_columns, first.names, columns, first.kinds)
        return schema, first.has_names

    def deal(
        self, schema: Schema, classes: np.ndarray, addresses: list[str]
    ) -> dict[str, list[Future]]:
        """Encode each partition as a `Block` on the worker that has fewest rows so far.

        Where Dask happened to compute it plays no part, so that a fit can be repeated.
        """
        loads = dict.fromkeys(addresses, 0)
        hands: dict[str, list[Future]] = {}
        for size, future, labels, factors in self._weighed():
            address = min(loads, key=loads.__getitem__)
            loads[address] += size
            arguments = future, factors, schema, targets.encode_labels(labels, classes)
            block = self.team.client.submit(_encode, *arguments, workers=[address], pure=False)
            hands.setdefault(address, []).append(block)
        return hands

    def _weighed(self) -> list[tuple[int, Future, np.ndarray, np.ndarray]]:
        """List the size, future, labels and factors of each partition that has weight."""
        listed = []
        for future, census in zip(self.futures, self.censuses, strict=True):
            factors = self.factors[targets.encode_labels(census.labels, self.labels)]
            if size := int(census.counts[factors > 0].sum()):
                listed.append((size, future, census.labels, factors))
        return listed


def in_whole_rows(X: Any) -> Any:
    """Join an array's chunks of columns. Dask cannot if their widths are unknown, even for one."""
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def _pieces(collection: Any) -> list[Any]:
    # Optimised apart, X and y would each repeat the steps they share, and a shuffle could differ.
    pieces = collection.to_delayed(optimize_graph=False)
    return pieces.ravel().tolist() if isinstance(pieces, np.ndarray) else pieces


def _pieces_like(X: Any, column: Any, name: str) -> list[Any]:
    if not dask.is_dask_collection(column):
        raise TypeError(f"{name} must be a Dask array or series, as X is a Dask collection.")
    are_arrays = isinstance(X, da.Array) and isinstance(column, da.Array)
    if are_arrays and X.shape[0] == column.shape[0]:  # unknown lengths are NaN
        column = column.rechunk({0: X.chunks[0]})
    if column.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions and {name} has {column.npartitions}. "
            "They must have the same rows in the same partitions. Take both from one frame, and "
            "do not persist or convert them apart, as Dask may then merge partitions."
        )
    return _pieces(column)


def _check(X: Any, y: Any, sample_weight: Any, units: Any = None) -> _Partition | None:
    if X.shape[0] == len(y) == 0:
        return None
    labels = targets.as_labels(y, X.shape[0])
    weights = targets.as_weights(sample_weight, len(labels))
    if units is not None and np.shape(units) != labels.shape:
        raise ValueError("groups or time must have one value for each row of each partition.")
    distinct = targets.distinct_labels(labels)
    codes = targets.encode_labels(labels, distinct)
    census = Census(distinct, np.bincount(codes, weights), np.bincount(codes, weights > 0))
    return _Partition(X, codes, weights, census, units)


def _census(partition: _Partition | None) -> Census | None:
    return partition.census if partition else None


class _Description(NamedTuple):
    n_columns: int
    names: list[str] | None
    has_names: bool
    kinds: dict[int, str]
    digests: dict[int, Digest]


def _describe(partition: _Partition, factors: np.ndarray, size: int, *chosen: Any) -> _Description:
    rows = partition.kept(factors)[0]
    names, kinds, columns = columns_to_read(rows, *chosen)
    digests = {at: Digest.of(cells, at in kinds, size) for at, cells in columns.items()}
    return _Description(rows.shape[1], names, has_string_names(rows), kinds, digests)


def _encode(
    partition: _Partition, factors: np.ndarray, schema: Schema, positions: np.ndarray
) -> Block:
    table, codes, weights = partition.kept(factors)
    units = partition.units
    if units is not None:
        units = units[partition.weights * factors[partition.codes] > 0]
    return Block(schema.encode(table), positions[codes], weights, units)
