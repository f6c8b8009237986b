"""Which rows are held out, and what is learned from their scores."""

from polymargin.validation.calibration import best_scale, log_losses
from polymargin.validation.splitting import Split, Splitter

__all__ = ["Split", "Splitter", "best_scale", "log_losses"]
