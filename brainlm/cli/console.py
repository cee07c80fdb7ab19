"""What commands show: tables on standard output, progress and messages on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from brainlm.data.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(table: "pd.DataFrame") -> None:
    from brainlm.io.outputs import table_text

    sys.stdout.flush()
    sys.stdout.buffer.write(table_text(table).encode())
    sys.stdout.buffer.flush()


@contextmanager
def table_output(out: Path | None) -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yields what writes a table to `out`, or to standard output. Enter it before the slow work."""
    from brainlm.io.outputs import output_file, write_table

    if out is None:
        yield print_table
    else:
        with output_file(out) as path:
            yield lambda table: write_table(path, table)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars on a terminal, which nest and go when their work is done."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bars:

        def track(items: Sequence[T], label: str) -> Iterator[T]:
            task = bars.add_task(label, total=len(items))
            try:
                for item in items:
                    yield item
                    bars.advance(task)
            finally:
                bars.remove_task(task)

        yield track


@contextmanager
def reporting(out: Path) -> Iterator[dict[str, Any]]:
    """Yields `progress` and `say` for an analysis, and says where its report is once it has succeeded."""
    with progress_bars() as progress:
        yield {"progress": progress, "say": say}
    say(f"Report: {out / 'report.html'}")
