"""Pictures of the framework. Each function draws on `ax`, or a new figure, and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polymargin.estimators import targets
from polymargin.extras import needs_extra
from polymargin.losses import Coherence, Hinge, Loss
from polymargin.theory import diagnose, is_consistent

with needs_extra("plots"):
    from matplotlib import colormaps, pyplot
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch, Polygon
    from matplotlib.tri import Triangulation

_GOOD, _BAD = "#4c8fc0", "#e8883a"  # told apart with any colour vision
_CORNERS = np.array([[0.5, np.sqrt(0.75)], [0, 0], [1, 0]])


def plot_losses(
    temperatures: Sequence[float] = (2, 1, 0.5, 0.2), margin: float = 1.0, *, ax: Axes | None = None
) -> Axes:
    """Draw the coherence function at each temperature, above the hinge and the 0-1 loss."""
    ax = _axes(ax)
    z = margin * np.linspace(-2, 4, 301)
    colours = colormaps["plasma"](np.linspace(0.8, 0.15, len(temperatures)))
    for temperature, colour in zip(sorted(temperatures, reverse=True), colours, strict=True):
        values = Coherence(temperature, margin).value(z)
        ax.plot(z, values, color=colour, label=f"coherence, T = {temperature:g}")
    ax.plot(z, Hinge(margin).value(z), "k--", label="hinge")
    ax.plot([z[0], 0, 0, z[-1]], [1, 1, 0, 0], color="grey", label="0-1 loss", zorder=1)
    ax.set(xlabel="lead of the true class, z", ylabel="loss", xlim=(z[0], z[-1]))
    ax.legend(frameon=False)
    return ax


def plot_consistency(loss: str | Loss, *, resolution: int = 96, ax: Axes | None = None) -> Axes:
    """Colour the probabilities of three classes by whether `loss` is Fisher-consistent there.

    Each side of the simplex is cut into `resolution` parts, and each cell is judged at its centre.
    """
    if resolution < 1:
        raise ValueError(f"resolution must be at least 1; got {resolution}.")
    low, high = np.triu_indices(resolution + 1)
    counts = np.column_stack([low, high - low, resolution - high])
    grid = Triangulation(*(counts @ _CORNERS / resolution).T)
    centres = counts[grid.triangles].sum(axis=1)
    inside = centres.all(axis=1)  # rounding can leave flat triangles along the sides
    grid.set_mask(~inside)
    consistent = np.zeros(len(centres))
    untied = np.sort(centres[inside]) + np.array([-0.1, 0, 0.1])  # a tie has no area to colour
    consistent[inside] = is_consistent(loss, untied / (3 * resolution))

    ax = _axes(ax)
    cells = ax.tripcolor(grid, facecolors=consistent, cmap=ListedColormap([_BAD, _GOOD]))
    cells.set(clim=(0, 1), antialiased=True, edgecolor="face", linewidth=0.5)
    ax.add_patch(Polygon(_CORNERS, fill=False))
    for number, corner in enumerate(_CORNERS):
        border = [_CORNERS.mean(axis=0), (_CORNERS.sum(axis=0) - corner) / 2]
        ax.plot(*np.transpose(border), color="white", linewidth=0.8)  # the likeliest class changes
        x, y = corner
        ax.text(x, y + (-0.07 if number else 0.02), f"$P_{number + 1} = 1$", ha="center")
    keys = [Patch(color=_GOOD, label="consistent"), Patch(color=_BAD, label="not")]
    ax.legend(handles=keys, frameon=False, loc="upper left", handlelength=1, borderaxespad=0)
    ax.set(title=loss if isinstance(loss, str) else None, xlim=(-0.12, 1.12), ylim=(-0.1, 0.96))
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def plot_margins(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a histogram of each row's margin: its class's score less the highest rival's.

    Rows of a class that the estimator lacks have no margin, but count among the wrong ones.
    """
    scores = estimator.margin_vectors(X)
    labels = targets.as_labels(y, len(scores))
    codes = targets.encode_labels(labels, estimator.classes_)
    targets.warn_of_unknown_labels(labels, codes)
    weights = targets.as_weights(sample_weight, len(scores))
    drawn = (codes >= 0) & (weights > 0)
    if not drawn.any():
        raise ValueError("No row has both a positive weight and one of the estimator's classes.")
    found, shares = diagnose(scores[drawn], codes[drawn]), weights[drawn] / weights.sum()
    right = shares[~found.error].sum()

    ax = _axes(ax)
    lowest, highest = min(found.margins.min(), 0), max(found.margins.max(), 0)
    width = (highest - lowest) / 40 or 1
    edges = width * np.arange(lowest // width - 1, highest // width + 2)  # zero is an edge
    for rows, colour, label in [
        (found.error, _BAD, f"a rival is ahead ({abs(1 - right):.1%})"),
        (~found.error, _GOOD, f"the true class is ahead ({right:.1%})"),
    ]:
        heights = np.histogram(found.margins[rows], edges, weights=shares[rows])[0]
        ax.stairs(heights, edges, fill=True, color=colour, label=label)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlabel="true class's score less the highest rival's", ylabel="share of rows")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, handlelength=1)
    return ax


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax
