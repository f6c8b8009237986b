"""The booster, for Dask arrays and data frames."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from dask.base import tokenize

from polymargin.boosting.fitting import boost
from polymargin.boosting.forest import Forest
from polymargin.boosting.rows import NO_ROWS
from polymargin.boosting.settings import Settings
from polymargin.boosting.training import Progress
from polymargin.dask.base import DaskClassifier
from polymargin.dask.boosting import ClusterRows, ClusterShards, Worker
from polymargin.dask.checkpoints import Checkpoint
from polymargin.dask.partitions import Partitions
from polymargin.dask.row_index import RowIndex, has_equal_rows
from polymargin.dask.team import Team
from polymargin.estimators import targets
from polymargin.estimators.base import Task
from polymargin.estimators.boost import MarginBoostClassifier, has_validation, reporter
from polymargin.estimators.progress import progress_bar
from polymargin.stacking.fitting import StackFit, StackLearner, choose_held_out, has_few_units
from polymargin.stacking.model import Stack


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
        groups: Any = None,
        time: Any = None,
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
        earlier = self._earlier_model()
        with closing(Team()) as team:
            task, training = self._read(
                team, X, y, sample_weight, earlier is not None, groups=groups, time=time
            )
            weighed, validation = training, None
            if has_validation(X_val, y_val, sample_weight_val):
                weighed = validation = self._read_validation(
                    team, task, X_val, y_val, sample_weight_val
                )
            factors = np.ones(len(task.classes) + 1)
            factors[targets.encode_labels(weighed.labels, task.classes)] = weighed.factors
            stops_early = self._stops_early(earlier, validation is not None)
            share = self._held_out_share(training.n_rows) if stops_early and not validation else 0.0
            self._settle(team, task, training, validation)
            del training, validation, weighed  # lets Dask free the partitions
            learner, file, interrupted = self._learner(task, earlier), None, None
            if checkpoint is not None:
                token = self._token(team, task, earlier)
                file = Checkpoint(Path(checkpoint), token, checkpoint_interval)
                if saved := file.read(len(task.classes)):
                    interrupted, learner = saved[0], replace(learner, seed=saved[1])
            units = "time" if time is not None else "groups" if groups is not None else None
            with progress_bar(self.verbose) as show:

                def report(progress: Progress, settings: Settings) -> None:
                    if file:
                        file.write_if_due(progress, learner.seed)
                    reporter(show)(progress, settings)

                options = {"stops_early": stops_early, "interrupted": interrupted, "report": report}
                fit = _fit(team, learner, len(task.classes), share, units, options)
        self._adopt_fit(task, fit, learner.seed, factors)
        if file:
            file.path.unlink(missing_ok=True)
        self.traffic_ = team.traffic
        return self

    def _read_validation(
        self, team: Team, task: Task, X: Any, y: Any, sample_weight: Any
    ) -> Partitions:
        rows = Partitions.read(team, X, y, sample_weight)
        codes, factors = self._weigh_validation(task, rows.labels, rows.totals)
        rows.factors = np.append(factors, 0)[codes]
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
                number,
                hand,
                held.get(address, []),
                len(task.classes),
                self._threads_on(team, address),
            )
            for number, (address, hand) in enumerate(hands.items())
        }
        team.settle(Worker, arguments)

    def _token(self, team: Team, task: Task, earlier: Forest | Stack | None) -> str:
        """Hash all that decides the model, apart from which worker has which partition."""
        parameters = self.get_params(deep=False)
        for name in ("n_jobs", "verbose", "random_state"):  # a checkpoint has its seed
            del parameters[name]
        partitions = sorted(token for own in team.call(Worker.tokens) for token in own)
        return tokenize(partitions, parameters, task.classes.tolist(), task.schema, earlier)


def _fit(
    team: Team,
    learner: StackLearner,
    n_classes: int,
    share: float,
    units: str | None,
    options: dict[str, Any],
) -> StackFit:
    """Hold out a `share` of the rows, if any, fit the first stage on the client, and boost."""
    stage, offsets, seed, few_units = None, None, learner.seed, None
    if learner.has_stage or (share and (units or has_equal_rows(team))):
        index = RowIndex.gather(team, n_classes, units == "time", seed)
        held_out = choose_held_out(index.splitter, share, seed) if share else NO_ROWS
        if share:
            index.hold_out(held_out)
        rows = index.sample(held_out, seed)
        if share and has_few_units(index.splitter, share):
            few_units = index.fetch(rows)
        if learner.has_stage:
            sample = few_units or index.fetch(rows)
            stage, inputs = learner.prepare(sample, np.flatnonzero(np.isin(rows, held_out)))
            assert stage is not None
            index.enter_stage(stage, rows, inputs)
            offsets = inputs.offsets
    elif share:
        team.defer(Worker.hold_out, share, seed)
    options = options | learner.boosting_options(stage)
    if (resumed := options["interrupted"]) and not np.array_equal(
        resumed.builder.bins.n_levels, options["n_levels"]
    ):
        raise ValueError("The checkpoint is damaged: its trees do not match the columns.")
    trees = boost(ClusterRows(team, offsets), ClusterShards, **options)
    factors = team.call(Worker.trial_factor, trees.trial, trees.forest) if trees.trial else [1.0]
    fit = StackFit.of(stage, trees, float(np.mean(factors)))
    return learner.rescale(fit, few_units.merged()) if few_units else fit
