"""Training one model on rows that are spread over a Dask cluster."""

from polymargin.extras import needs_extra

with needs_extra("dask"):
    from polymargin.dask.estimators import DaskMarginBoostClassifier
    from polymargin.dask.linear import DaskLinearMarginClassifier
    from polymargin.dask.team import WorkerLostError

__all__ = ["DaskLinearMarginClassifier", "DaskMarginBoostClassifier", "WorkerLostError"]
