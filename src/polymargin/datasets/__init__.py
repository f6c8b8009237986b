"""Files as labelled, encoded rows: `tables` opens them, and `features` reads their columns.

Every fault in a file raises a ValueError that says where it is and how to settle it. Whatever was
merged or skipped is logged at the level INFO.
"""
