"""How training read its file, so that later files are read the same way."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from polymargin.tables.options import ReadOptions

if TYPE_CHECKING:
    from polymargin.features import Schema


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # "number", "date" or "category"
    style: str | None = None  # the decimal mark or date order, where one mattered
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    n_features: int
    columns: tuple[Column, ...] | None  # None for numbers without names
    named: bool = True  # if not, columns go by position
    target: str | None = None
    weight: str | None = None
    separator: str | None = None
    missing: tuple[str, ...] = ()
    keep_case: bool = False
    first_index: int | None = None

    def to_metadata(self) -> dict[str, Any]:
        """What a model's own schema does not say."""
        styles = {column.name: column.style for column in self.columns or () if column.style}
        return {"styles": styles, **{name: getattr(self, name) for name in _NOTED}}

    @classmethod
    def of_model(cls, schema: "Schema", metadata: dict[str, Any]) -> Self:
        """Undo `to_metadata`. A model that was trained in Python has no such notes."""
        styles = metadata.get("styles", {})

        def column(position: int) -> Column:
            name = schema.name(position)
            if position in schema.levels:
                return Column(name, "category", categories=tuple(schema.levels[position]))
            return Column(name, "date" if position in schema.dates else "number", styles.get(name))

        described = schema.names or schema.levels or schema.dates
        columns = tuple(map(column, range(schema.n_features))) if described else None
        noted = {name: metadata[name] for name in _NOTED if name in metadata}
        return cls(schema.n_features, columns, named=schema.names is not None, **noted)

    def complete(self, options: ReadOptions) -> ReadOptions:
        """Add to `options` those of training that describe the data rather than one file."""
        return replace(
            options,
            missing=(*options.missing, *self.missing),
            keep_case=options.keep_case or self.keep_case,
            first_index=self.first_index if options.first_index is None else options.first_index,
        )


_NOTED = ("target", "weight", "separator", "missing", "keep_case", "first_index")
