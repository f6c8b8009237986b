"""The numbers that shape a model and are no parameters, each with its reason.

`python -m benchmarks.constants` halves and doubles each, and shows what that does.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """They were chosen on splits of the training rows of the benchmark's sets."""

    # Features. One with less than this share of non-zero values is sparse: skipping its zeros pays.
    sparse_share: float = 0.1
    # So many sparse features join a round. Screening finds those that matter, so few are enough.
    sparse_pool: int = 256
    # Each tree searches about so many of them, or a round's trees would all be much the same.
    sparse_per_tree: int = 64
    # Words add up their evidence, which suits small trees with a light ridge. Defaults move toward
    # these as sparse features take over the importance, if there are well over `many_words`.
    word_leaves: int = 8
    word_ridge: float = 0.01
    many_words: int = 500
    # A dense feature's search weight is the root of its importance, plus a part that all get alike.
    # That is up to so many times the mean where most features matter, as variety helps there.
    exploration: float = 30.0
    # A split's gain counts toward importance beyond the level that noise passes this often.
    significance: float = 0.01

    # Rows. Those with a smaller gradient are thinned out even if `max_samples` allows them all.
    least_cutoff: float = 0.03

    # Growth. A wave splits this share of the leaves. Fewer is closer to best-first, but slower.
    wave_share: float = 0.35
    # Until a tree has this share of its leaves, all are split, as nearly all would be anyway.
    young_share: float = 1 / 16
    # Some tables reward many thresholds and others few. So each leaf draws its own
    # `rows_per_threshold`, from a range of so many doublings around the setting.
    threshold_octaves: float = 8.0
    # More thresholds than this gain nothing, and their histograms leave the first-level cache.
    most_thresholds: int = 32
    # In a leaf of up to so many rows, thresholds fall between its own extremes. A larger one tries
    # enough thresholds to hit its rows anyway.
    narrowed_rows: int = 400
    # A threshold is sharpened where the label jumps by so many times the level of chance.
    sharp_jump: float = 1.0
    # Weighs a category split's gain against what ordering so many levels gains by chance.
    category_penalty: float = 4.0

    # A class with less than this share of an average class's weight counts in split search as if it
    # had that much. Else its few rows would be scattered over the leaves before any split saw them.
    rare_class: float = 0.25

    # Steps. No leaf moves a score by more than so many units of the loss's scale.
    longest_step: float = 4.0
    # A hinge's smooth twin is at 1/k of its first temperature after (k - 1) times so many rounds.
    cooling_rounds: float = 20.0

    # Stopping. Progress is judged over the last quarter of the rounds, and at least so many.
    patience: int = 8
    # While the loss has fallen by less than this share in all, the trees may still be looking for
    # an interaction, of which no single split shows a trace. They get so many rounds to find it.
    flat_share: float = 0.05
    flat_rounds: int = 48
    # Below this log-loss, progress is judged in absolute terms, or perfect models would never stop.
    negligible_loss: float = 0.02
    # Nor can a few held-out rows tell a gain of less than this in the sum of their log-losses.
    negligible_evidence: float = 0.1
    # With fewer held-out rows than this the curve is noise, and the model gets `blind_rounds`.
    fewest_held_out: int = 6
    blind_rounds: int = 50
    # Held-out rows join for this multiple of their share in extra rounds, and at most `most_extra`.
    extra_rounds: float = 3.0
    most_extra: float = 0.3
    # With fewer rows, training on all of them starts afresh, which is cheap there and a bit better.
    restart_rows: int = 3000

    def stretch(self, share: float) -> float:
        """Return the factor on the best number of rounds, once that share of the rows joins."""
        return 1 + min(self.extra_rounds * share, self.most_extra)


CONSTANTS = Constants()
