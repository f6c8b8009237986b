"""Estimated Shapley values of any function, by sampling orders of the players.

Each pass turns a background row into the row to explain, one player at a time, and gives each
player the change that it makes (Strumbelj and Kononenko, 2010). So the values add up exactly.
Every order is also taken backwards, which makes the estimate exact for interactions of two.
"""

from collections.abc import Callable

import numpy as np

from polymargin.features import Matrix
from polymargin.features.design import dense
from polymargin.runtime.threads import run_tasks, slices

_STEPS_PER_ROW = 1024  # with many players, fewer background rows are used
_CELLS_AT_ONCE = 2**19


def sampled_values(
    function: Callable[[np.ndarray], np.ndarray],
    X: Matrix,
    background: np.ndarray,
    players: np.ndarray,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `function` at the background, and values (rows, players, classes).

    `players` gives each feature a number from 0, with none left out.
    """
    n_players, rng = players.max() + 1, np.random.default_rng(0)
    background = background[: max(_STEPS_PER_ROW // (2 * n_players), 1)]
    turns = [rng.permutation(n_players) for _ in background]
    starts = function(background)
    values = np.zeros((X.shape[0], n_players, starts.shape[1]))

    def explain(part: slice) -> None:
        rows = dense(X[part])
        for row, start, forward in zip(background, starts, turns, strict=True):
            for turn in forward, n_players - 1 - forward:
                paths = np.concatenate([walk(rows, row, turn, each) for each in steps], axis=1)
                before = np.broadcast_to(start, paths[:, :1].shape)
                values[part] += np.diff(paths, axis=1, prepend=before)[:, turn]

    def walk(rows: np.ndarray, start: np.ndarray, turn: np.ndarray, taken: slice) -> np.ndarray:
        has_moved = turn[players] <= np.arange(n_players)[taken, None]
        mixed = np.where(has_moved, rows[:, None], start).reshape(-1, len(players))
        return function(mixed).reshape(len(rows), len(has_moved), -1)

    at_once = _CELLS_AT_ONCE // (len(players) + starts.shape[1]) + 1
    steps = slices(n_players, at_once)
    run_tasks(explain, slices(X.shape[0], min(at_once // n_players + 1, 64)), threads)
    return starts.mean(axis=0), values / (2 * len(background))
