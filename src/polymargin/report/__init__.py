"""Measuring a model on labelled rows, and showing the result as an HTML page."""
