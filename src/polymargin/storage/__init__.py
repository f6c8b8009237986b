"""Model files: plain arrays and JSON, never code."""

from polymargin.storage.atomic import replacing
from polymargin.storage.checks import check_array, check_indices
from polymargin.storage.codec import storable

__all__ = ["check_array", "check_indices", "replacing", "storable"]
