"""Options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from polymargin.tables.options import ReadOptions, Roles


class Decimal(StrEnum):
    point = "point"
    comma = "comma"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


def _column(help: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=help)


def share(metavar: str, help: str) -> Any:
    """An option that takes a number above 0 and below 1."""

    def check(value: float | None) -> float | None:
        if value is not None and not 0 < value < 1:
            raise typer.BadParameter("give a share above 0 and below 1, such as 0.05 for 5%.")
        return value

    return Option(metavar=metavar, help=help, callback=check)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="CSV, TSV, Parquet, xlsx, JSON Lines or LIBSVM, perhaps gzipped; - is standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Target = Annotated[str | None, _column("The column that holds the classes.", "--target", "-t")]
Weight = Annotated[str | None, _column("A column of row weights.")]
Ignore = Annotated[list[str] | None, _column("Leave out this column. Can be repeated.")]
Keep = Annotated[list[str] | None, _column("Copy this column. Can be repeated.", "--keep", "--id")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .gz, .parquet or .xlsx file."),
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Do not guard CSV text that looks like a formula.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set an estimator parameter. Can be repeated."),
]
Costs = Annotated[
    str | None,
    Option(
        "--costs",
        "--cost-matrix",
        metavar="FILE",
        help="A table of costs: true classes in the first column, predicted ones in the header.",
    ),
]


def column_roles(
    target: Target = None,
    weight: Weight = None,
    ignore: Ignore = None,
    categories: Annotated[
        list[str] | None, _column("Read this column as categories. Can be repeated.")
    ] = None,
    numbers: Annotated[
        list[str] | None, _column("Read this column as numbers. Can be repeated.")
    ] = None,
    text: Annotated[
        list[str] | None, _column("Read this column as free text. Can be repeated.")
    ] = None,
    group: Annotated[
        str | None, _column("The subject of each row. New rows will be of other subjects.")
    ] = None,
    time: Annotated[
        str | None, _column("When each row happened. New rows will be later ones.")
    ] = None,
) -> Roles:
    if group and time:
        raise typer.BadParameter("Give --group or --time, not both.")
    kinds = categories or (), numbers or (), text or ()
    return Roles(target, weight, ignore or (), *kinds, group, time)


def read_options(
    separator: Annotated[
        str | None, Option(help="The character between cells, or 'tab'.", metavar="CHAR")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="The text's encoding, such as cp1251.", metavar="NAME")
    ] = None,
    header_row: Annotated[
        int | None,
        Option(help="The row of column names; 0 if there is none.", min=0, metavar="ROW"),
    ] = None,
    pad_rows: Annotated[
        bool, Option("--pad-rows", help="Read the cells that a short row lacks as missing.")
    ] = False,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.", metavar="NAME")] = None,
    decimal: Annotated[Decimal | None, Option(help="The decimal mark.")] = None,
    date_order: Annotated[DateOrder | None, Option(help="How to read 01/02/2024.")] = None,
    missing: Annotated[
        list[str] | None,
        Option(help="Read this text as a missing value. Can be repeated.", metavar="TEXT"),
    ] = None,
    keep_case: Annotated[
        bool | None,
        Option(
            "--keep-case/--merge-case",
            help="Tell apart, or merge, all values that differ only in letter case.",
            show_default=False,
        ),
    ] = None,
    first_index: Annotated[
        int | None, Option(help="Where a LIBSVM file's indices start.", min=0, max=1, metavar="0|1")
    ] = None,
) -> ReadOptions:
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise typer.BadParameter("--separator must be one ASCII character, or 'tab'.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise typer.BadParameter(f"--encoding {encoding!r} is not a text encoding.") from None
    return ReadOptions(
        separator=separator,
        encoding=encoding,
        header_row=header_row,
        pad_rows=pad_rows,
        sheet=sheet,
        decimal=decimal and decimal.value,
        date_order=date_order and date_order.value,
        missing=tuple(missing or ()),
        keep_case=keep_case,
        first_index=first_index,
    )


def with_groups(**builders: Callable[..., Any]) -> Callable[[Callable[..., None]], Any]:
    """Replace each named parameter of a command by the options of the function that builds it."""
    groups = {name: inspect.signature(build).parameters for name, build in builders.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            for name, parameters in groups.items():
                arguments[name] = builders[name](**{key: arguments.pop(key) for key in parameters})
            command(**arguments)

        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in groups.get(name, {name: own}).values()
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
