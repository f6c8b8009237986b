"""The scores of one machine's rows while the forest grows, and the loss at those scores."""

import numpy as np

from polymargin.boosting.binning import BLOCK
from polymargin.boosting.forest import Forest
from polymargin.boosting.gradients import Derivatives, store_derivatives
from polymargin.boosting.leaves import add_to_scores, sum_by_leaf
from polymargin.boosting.rows import Rows
from polymargin.boosting.trees import Trees, leaf_dtype
from polymargin.losses import Loss
from polymargin.runtime import simd
from polymargin.runtime.threads import run_tasks, slices
from polymargin.validation.calibration import scaled_log_losses

_SCORES_PER_TASK = 2**16
_FEWEST_SCORES_PER_TASK = 2**15
# Leaves are summed in parts, which must not depend on the threads, as they decide the rounding.
_FEWEST_BLOCKS_PER_PART, _MOST_PARTS, _MOST_PARTIAL_SUMS = 8, 32, 2**24
_ROWS_PER_NODE = 8  # in a part, or adding up the parts would cost more than filling them


class Scores:
    """Holds the rows' scores, their derivatives, and their leaves in the latest round's trees.

    Held-out rows are scored like the others, but their derivatives are zero.
    """

    def __init__(
        self, rows: Rows, emphases: np.ndarray, trees_per_round: int, max_leaves: int
    ) -> None:
        n_rows = len(rows.y)
        self._rows, self._weights = rows, rows.training_weights().astype(np.float32)
        self._scores = np.empty((n_rows, rows.n_classes), np.float32)
        self.derivatives = Derivatives.allocate(n_rows, emphases)
        shape = -(-n_rows // BLOCK), trees_per_round, BLOCK
        self._leaves = np.zeros(shape, leaf_dtype(max_leaves))

    def train_on_held_out(self) -> None:
        """Let the held-out rows count from the next `update` on."""
        self._weights[:] = self._rows.weights

    def restart(self, start: Forest | np.ndarray) -> None:
        """Set the scores to those of a forest, or all to one baseline."""
        if isinstance(start, Forest):
            start.write_sums(self._rows.X, self._scores, self._rows.threads)
        else:
            self._scores[:] = start
        if self._rows.offsets is not None:
            self._scores += self._rows.offsets

    def leaf_sums(self, trees: Trees, blocks: np.ndarray) -> np.ndarray:
        """Send all rows through the trees; see `sum_by_leaf` for the sums."""
        shape = len(trees.nodes), 2, simd.padded(self._rows.n_classes + 1)
        n_parts = min(_MOST_PARTS, _MOST_PARTIAL_SUMS // (shape[0] * shape[2]) + 1)
        fewest = max(_ROWS_PER_NODE * shape[0] // BLOCK, _FEWEST_BLOCKS_PER_PART)
        parts = slices(len(blocks), max(len(blocks) // n_parts + 1, fewest))

        def sum_part(part: slice) -> np.ndarray:
            first, stop, sums = part.start, part.stop, simd.aligned_zeros(shape)
            sum_by_leaf(
                trees, blocks, self.derivatives, self._weights, first, stop, self._leaves, sums
            )
            return sums

        total, *others = run_tasks(sum_part, parts, self._rows.threads)
        for sums in others:
            total += sums
        return total

    def update(self, loss: Loss, step: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """Add a `step`, and differentiate the loss at the new scores.

        A step is the starts of the trees that were last summed, and the values of their leaves.
        """
        floor, y = 1 / loss.surrogate.scale, self._rows.y

        def update_part(blocks: slice) -> None:
            rows = slice(blocks.start * BLOCK, blocks.stop * BLOCK)
            if step is not None:
                add_to_scores(*step, self._leaves[blocks], self._scores[rows])
            derivatives = loss.centred_derivatives(self._scores[rows], y[rows])
            store_derivatives(*derivatives, floor, self._weights, rows.start, self.derivatives)

        size = self._rows_per_task() // BLOCK + 1
        run_tasks(update_part, slices(len(self._leaves), size), self._rows.threads)

    def _rows_per_task(self) -> int:
        """Give every thread a task, unless that would be too short, or too large for the cache."""
        n_rows, width = self._scores.shape
        even = max(n_rows // self._rows.threads, _FEWEST_SCORES_PER_TASK // width)
        return min(even, _SCORES_PER_TASK // width)

    def held_out_losses(self, loss: Loss, factors: np.ndarray) -> np.ndarray:
        """Return the held-out rows' weighted sum of log-losses, with the scores at each scale."""
        rows = self._rows

        def losses(part: slice) -> np.ndarray:
            some = rows.held_out[part]
            scores = self._scores[some]
            return scaled_log_losses(loss, scores, rows.y[some], rows.weights[some], factors)

        parts = slices(len(rows.held_out), _FEWEST_SCORES_PER_TASK // (3 * rows.n_classes) + 1)
        return sum(run_tasks(losses, parts, rows.threads), np.zeros(len(factors)))
