"""Model files: plain arrays and JSON, never code."""

from polymargin.storage.atomic import replacing
from polymargin.storage.codec import check_array, check_indices, storable

__all__ = ["check_array", "check_indices", "replacing", "storable"]
