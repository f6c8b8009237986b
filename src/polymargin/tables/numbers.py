"""Numbers as people write them: 1,234.5 and 1.234,5 and $1 234 and 12%."""

import polars as pl

_CURRENCY = r"\s*\p{Sc}\s*"
# Groups of three, or of two before the last three as in India.
_GROUPED = r"^[+-]?[1-9]\d{0,2}((,\d\d)*(,\d{3})+|([ '’]\d{3})+)(\.\d*)?$"  # noqa: RUF001


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The number in each cell, or null. `decimal` is "point" or "comma"."""
    if decimal == "comma":
        text = text.str.replace_many([",", "."], [".", ","])
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    rest = text.filter(numbers.is_null()).drop_nulls().unique()
    return numbers.fill_null(text.replace_strict(rest, _parse_decorated(rest), default=None))


def _parse_decorated(text: pl.Series) -> pl.Series:
    cell = pl.first()
    bare = (
        cell.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace(_CURRENCY, "")
        .str.replace(r"^\(([\d.,]*[.,]\d+)\)$", "-$1")  # an accountant's negative
        .str.replace(r"^(\d[\d.,]*)-$", "-$1")
    )
    digits = cell.str.replace(r"\s*%$", "")
    ungrouped = pl.when(digits.str.contains(_GROUPED)).then(digits.str.replace_all(r"[^\d.+-]", ""))
    # A spreadsheet stores 12% as 0.12. Shifting the exponent gives exactly that number.
    exponent = pl.when(cell.str.ends_with("%")).then(pl.lit("e-2")).otherwise(pl.lit(""))
    number = (ungrouped.otherwise(digits) + exponent).cast(pl.Float64, strict=False)
    return text.to_frame().select(bare).select(number).to_series()
