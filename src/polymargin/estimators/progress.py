"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(verbose: int) -> Iterator[Callable[[str, int, int], None]]:
    """Yield `show(description, done, total)`, which draws on standard error if `verbose`."""
    if not verbose:
        yield lambda description, done, total: None
        return
    from rich import progress  # imported late, to keep the package's import light
    from rich.console import Console

    columns = "{task.description}", progress.BarColumn(), progress.MofNCompleteColumn()
    console = Console(stderr=True)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=console, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Preparing", total=None)
        yield lambda text, done, total: bar.update(
            task, description=text, completed=done, total=total
        )
