"""The booster and the linear machine, for Dask arrays and data frames."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np
from dask.base import tokenize

from polymargin.boosting.fitting import Fit, boost
from polymargin.boosting.forest import Forest
from polymargin.boosting.settings import Settings
from polymargin.boosting.training import Progress
from polymargin.dask.base import DaskClassifier
from polymargin.dask.boosting import ClusterRows, ClusterShards, Worker
from polymargin.dask.checkpoints import Checkpoint
from polymargin.dask.partitions import Partitions
from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.estimators.base import Task
from polymargin.estimators.boost import MarginBoostClassifier, reporter
from polymargin.estimators.progress import progress_bar


class DaskMarginBoostClassifier(DaskClassifier, MarginBoostClassifier):
    """`MarginBoostClassifier` on the workers of the current `distributed.Client`.

    `n_jobs` counts threads on each worker; None means as many as Dask gave it. After a fit,
    `traffic_` has the round trips and bytes between the client and one worker.
    """

    _ordinary = MarginBoostClassifier

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: float = 60.0,
    ) -> Self:
        """Fit the trees to Dask collections.

        Progress goes to the file `checkpoint` every `checkpoint_interval` seconds. If the file is
        there, the fit resumes from it. A finished fit deletes it.
        """
        earlier = self.model_ if self.warm_start and self.__sklearn_is_fitted__() else None
        with closing(Team()) as team:
            task, training = self._read(team, X, y, sample_weight, resume=earlier is not None)
            validation = self._read_validation(team, task, X_val, y_val, sample_weight_val)
            stops_early = self._stops_early(earlier, validation is not None)
            share = None if validation else self._held_out_share(training.n_rows)
            self._settle(team, task, training, validation)
            del training, validation  # lets Dask free the partitions
            options, file = self._boosting_options(task, earlier), None
            if checkpoint is not None:
                token = self._token(team, task, earlier)
                file = Checkpoint(Path(checkpoint), token, checkpoint_interval)
                if saved := file.read(options["n_levels"], len(task.classes)):
                    options["interrupted"], options["seed"] = saved
            if stops_early and share:
                team.defer(Worker.hold_out, share, options["seed"])
            fit = self._boost(team, stops_early, file, options)
        self._adopt_fit(task, fit, options["seed"])
        if file:
            file.path.unlink(missing_ok=True)
        self.traffic_ = team.traffic
        return self

    def _boost(
        self, team: Team, stops_early: bool, file: Checkpoint | None, options: dict[str, Any]
    ) -> Fit:
        with progress_bar(self.verbose) as show:

            def report(progress: Progress, settings: Settings) -> None:
                if file:
                    file.write_if_due(progress, options["seed"])
                reporter(show)(progress, settings)

            rows = ClusterRows(team)
            return boost(rows, ClusterShards, stops_early=stops_early, report=report, **options)

    def _read_validation(
        self, team: Team, task: Task, X: Any, y: Any, sample_weight: Any
    ) -> Partitions | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        rows = Partitions.read(team, X, y, sample_weight)
        codes = targets.encode_labels(rows.labels, task.classes)
        targets.warn_of_unknown_labels(rows.labels, codes)
        rows.factors = (codes >= 0).astype(float)
        if rows.n_rows:
            totals = np.bincount(codes.clip(0), rows.totals, len(task.classes))
            rows.factors *= targets.class_factors(self.class_weight, task.classes, totals)[codes]
        if not rows.n_rows:
            raise ValueError("No validation row has both a known label and a positive weight.")
        return rows

    def _settle(
        self, team: Team, task: Task, training: Partitions, validation: Partitions | None
    ) -> None:
        """Give each worker a shard. Training and validation weights each come to average 1."""
        for rows in filter(None, (training, validation)):
            rows.factors *= rows.n_rows / rows.totals.sum()
        hands = training.deal(task.schema, task.classes, list(team.threads))
        held = validation.deal(task.schema, task.classes, list(hands)) if validation else {}
        arguments = {
            address: (
                hand,
                held.get(address, []),
                len(task.classes),
                self._threads_on(team, address),
            )
            for address, hand in hands.items()
        }
        team.settle(Worker, arguments)

    def _token(self, team: Team, task: Task, earlier: Forest | None) -> str:
        """Hash all that decides the model, apart from which worker has which partition."""
        parameters = self.get_params(deep=False)
        for name in ("n_jobs", "verbose", "random_state"):  # a checkpoint has its seed
            del parameters[name]
        partitions = sorted(token for own in team.call(Worker.tokens) for token in own)
        return tokenize(partitions, parameters, task.classes.tolist(), task.schema, earlier)
