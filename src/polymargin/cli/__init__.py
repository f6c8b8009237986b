"""The command line. Results go to standard output; progress and notes go to standard error."""

from collections.abc import Sequence

from polymargin.cli.commands import app
from polymargin.cli.console import fail, showing_notes


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake gives a message instead of a traceback."""
    try:
        with showing_notes():
            app(arguments, prog_name="polymargin")
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError as error:
        fail(f"There is not enough memory. {error}")
    except (ValueError, ImportError) as error:
        fail(str(error))
