"""Which rows are held out, and what is learned from their scores."""

from polymargin.validation.calibration import Scale, fit_scale, log_losses, scaled_log_losses
from polymargin.validation.splitting import Split, Splitter

__all__ = ["Scale", "Split", "Splitter", "fit_scale", "log_losses", "scaled_log_losses"]
