"""Saving a boosting fit now and then, so that it can go on after a failure."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polymargin.boosting.stopping import Check
from polymargin.boosting.training import Booster, Progress
from polymargin.storage import codec, container


@dataclass
class Checkpoint:
    """A file for the fit whose data and parameters hash to `token`."""

    path: Path
    token: str
    interval: float  # seconds
    _last_written: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not self.path.parent.is_dir():
            raise ValueError(f"Cannot write {self.path}: there is no folder {self.path.parent}.")

    def resume(self, booster: Booster) -> Progress | None:
        """Have the booster write checkpoints, and return how far an earlier attempt came."""
        self._write_on_reports(booster)
        if not self.path.exists():
            return None
        document, arrays = container.read(self.path)
        if document.get("checkpoint_of") != self.token:
            raise ValueError(
                f"{self.path} is not a checkpoint of a fit with these data and parameters. "
                "Delete it or choose another path."
            )
        with container.blaming(self.path):
            forest, checks, last_round, booster.seed = codec.decode(document["state"], arrays, {})
            shape = booster.shape
            if (forest.n_features, forest.n_classes) != (shape.n_features, shape.n_classes):
                raise ValueError("its trees do not match the columns or classes")
        builder = booster.begin(forest.bins.n_levels, forest)
        return Progress(builder, [Check(*check) for check in checks], last_round)

    def _write_on_reports(self, booster: Booster) -> None:
        show = booster.report

        def report(progress: Progress) -> None:
            if time.monotonic() - self._last_written >= self.interval:
                self._write(progress, booster.seed)
            show(progress)

        booster.report = report

    def _write(self, progress: Progress, seed: int) -> None:
        arrays: list[np.ndarray] = []
        state = progress.builder.build(), progress.checks, progress.last_round, seed
        document = {"checkpoint_of": self.token, "state": codec.encode(state, arrays, {})}
        container.write(self.path, document, arrays)
        self._last_written = time.monotonic()
