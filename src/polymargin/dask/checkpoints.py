"""Saving a boosting fit now and then, so that it can go on after a failure."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from polymargin.boosting.builder import ForestBuilder
from polymargin.boosting.rows import HeldOut
from polymargin.boosting.stopping import Check
from polymargin.boosting.training import Progress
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

    def read(self, n_classes: int) -> tuple[Progress, int] | None:
        """Return how far an earlier attempt came, and its seed; None if there was none."""
        if not self.path.exists():
            return None
        document, arrays = container.read(self.path)
        if document.get("checkpoint_of") != self.token:
            raise ValueError(
                f"{self.path} is not a checkpoint of a fit with these data and parameters. "
                "Delete it or choose another path."
            )
        with container.blaming(self.path):
            state = codec.decode(document["state"], arrays, {})
            forest, checks, last_round, held_out, trial, seed = state
            if forest.n_classes != n_classes:
                raise ValueError("its trees do not match the classes")
            checks, held_out = list(map(Check._make, checks)), HeldOut._make(held_out)
        return Progress(ForestBuilder.of(forest), checks, last_round, held_out, trial), seed

    def write_if_due(self, progress: Progress, seed: int) -> None:
        """Write the file if the last one is `interval` seconds old."""
        if time.monotonic() - self._last_written >= self.interval:
            self._write(progress, seed)

    def _write(self, progress: Progress, seed: int) -> None:
        arrays: list[np.ndarray] = []
        state = progress.builder.build(), *progress[1:], seed
        document = {"checkpoint_of": self.token, "state": codec.encode(state, arrays, {})}
        container.write(self.path, document, arrays)
        self._last_written = time.monotonic()
