"""Reading and writing the files that people keep their data in.

A file becomes blocks of raw cells (`source`, `table`). Training decides what each column means
(`inference`) and records that in a `Recipe`, by which all later files are read (`rereading`).
Every fault in a file raises a ValueError that says where it is and how to settle it. Whatever was
merged or skipped is logged at the level INFO.
"""
