"""Files to frames of cells, and back. It knows nothing of what a column means, or of models.

Every fault in a file raises a ValueError that says where it is and how to settle it. Whatever was
skipped is logged at the level INFO.
"""
