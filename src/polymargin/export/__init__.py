"""Fitted models as ONNX graphs, to predict without Python."""

from polymargin.extras import needs_extra

with needs_extra("onnx"):
    from polymargin.export.estimator import to_onnx

__all__ = ["to_onnx"]
