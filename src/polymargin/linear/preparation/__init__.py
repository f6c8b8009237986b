"""Learning a design and its scaling from sums over the rows, wherever those are kept."""
