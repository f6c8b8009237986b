"""From users' tables to the numbers that learners see."""

from polymargin.features.schema import Matrix, Schema

__all__ = ["Matrix", "Schema"]
