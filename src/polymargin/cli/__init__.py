"""The command line. Results go to standard output; progress and notes go to standard error."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

from polymargin.cli.commands import app
from polymargin.cli.console import fail, showing_notes


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake gives a message instead of a traceback."""
    try:
        with _exiting_on_signals(), _own_output(), showing_notes():
            app(arguments, prog_name="polymargin", windows_expand_args=False)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError as error:
        fail(f"There is not enough memory. {error}")
    except (ValueError, ImportError) as error:
        fail(str(error))


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """End by an exception when told to stop, so that unfinished files are removed."""
    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_ours = number and signal.getsignal(number) == signal.SIG_DFL  # not under nohup
            if number and is_ours and threading.current_thread() is threading.main_thread():
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def _own_output() -> Iterator[None]:
    """Undo a command's diversion of standard output, and report it once if that is full."""
    try:
        with redirect_stdout(sys.stdout):
            yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again at exit
            if not isinstance(error, BrokenPipeError):
                raise OSError(error.errno, error.strerror, "standard output") from error
