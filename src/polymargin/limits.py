"""Sizes beyond which input is refused at once, before it can exhaust the memory."""

MAX_CLASSES = 10_000
MAX_FEATURES = 2**24
MAX_CATEGORIES = 65_535  # with "missing", the codes of a column fill 16 bits
MAX_ROW_BYTES = 2**27  # of one row of a text file
MAX_SHEET_CELLS = 10**8  # between the first and the last cell of a workbook's sheet
MAX_MODEL_BYTES = 2**32
MAX_GREEDY_CELLS = 2**28  # rows x columns, for gentle and discrete boosting
MAX_ONNX_BYTES = 2**31  # of a Protocol Buffers message
MAX_CONTRIBUTIONS = 2**28  # rows x features x classes in one explanation: 2 GiB
MAX_THEORY_CLASSES = 200  # a population minimiser takes time of the order of m**3


def check_limit(count: int, limit: int, what: str, advice: str = "") -> None:
    """Raise a ValueError that gives the reason if there are more than `limit` of `what`."""
    if count > limit:
        raise ValueError(f"Found {count:,} {what}; the limit is {limit:,}. {advice}".strip())
