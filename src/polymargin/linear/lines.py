"""The names under which `stacking` knows `products`."""

from polymargin.linear.products import RowMatrix as Lines
from polymargin.linear.products import add_outer
from polymargin.linear.products import as_row_matrix as lines_of
from polymargin.linear.products import row_times as line_times

__all__ = ["Lines", "add_outer", "line_times", "lines_of"]
