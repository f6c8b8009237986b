"""Boosted histogram trees whose leaves hold margin vectors."""
