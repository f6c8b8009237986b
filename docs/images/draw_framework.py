"""Draw the pictures of docs/framework.md: python docs/images/draw_framework.py"""

from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from polymargin import MarginBoostClassifier, plots


def save(figure: Figure, name: str) -> None:
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=100)


figure, ax = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
plots.plot_losses(ax=ax)
save(figure, "losses")

figure, axes = pyplot.subplots(1, 3, figsize=(9.6, 3.3), layout="constrained")
for ax, loss in zip(axes, ["crammer_singer", "weston_watkins", "coherence"], strict=True):
    plots.plot_consistency(loss, ax=ax)
save(figure, "consistency")

X, y = load_digits(return_X_y=True)
model = MarginBoostClassifier().fit(X[:900], y[:900])
figure, ax = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
plots.plot_margins(model, X[900:], y[900:], ax=ax)
save(figure, "margins")
