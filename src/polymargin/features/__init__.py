"""What each column of a table is, and how it becomes the numbers that learners see.

A *column* is the user's. Its encoder turns it into one or more *features*, the columns of a
`Matrix`. Python, the command line and Dask all read tables through a `Schema`.
"""

from polymargin.features.frames import Matrix
from polymargin.features.schema import Encoded, Schema

__all__ = ["Encoded", "Matrix", "Schema"]
