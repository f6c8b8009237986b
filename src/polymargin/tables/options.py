"""What a user can say about a file: how it is written, and what its columns are for."""

from collections.abc import Sequence
from dataclasses import dataclass

from polymargin.tables.spelling import listing, quote


@dataclass(frozen=True)
class ReadOptions:
    """Each field settles one ambiguity. The defaults leave it to the file's content."""

    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # counted from 1; 0 means that the file has no header
    pad_rows: bool = False  # whether a row may lack cells at its end
    sheet: str | None = None
    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "dmy" or "mdy"
    missing: tuple[str, ...] = ()  # further spellings of a missing value
    keep_case: bool | None = None  # whether values that differ only in letter case differ
    first_index: int | None = None  # of the features of a LIBSVM file


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, by what each is for."""

    target: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    text: Sequence[str] = ()
    group: str | None = None
    time: str | None = None

    def required_target(self, header: Sequence[str]) -> str:
        """The target's name. Without one, the error offers the names in `header`."""
        if self.target is None:
            names = listing(map(quote, header), most=12)
            raise ValueError(
                f"Say which column holds the classes, with --target. There are: {names}."
            )
        return self.target

    def pairs(self) -> list[tuple[str, str]]:
        """Each (name, role)."""
        single = [(getattr(self, role), role) for role in ("target", "weight", "group", "time")]
        return [
            *((name, role) for name, role in single if name is not None),
            *((name, "ignore") for name in self.ignore),
            *((name, "category") for name in self.categories),
            *((name, "number") for name in self.numbers),
            *((name, "text") for name in self.text),
        ]
