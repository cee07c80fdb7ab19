"""`brainlm runs` and `brainlm check`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from brainlm.cli import options as opt
from brainlm.cli.console import print_table, progress_bars, say, table_output


def runs(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A BIDS dataset with derivatives, or one in the LeBel layout.")
    ],
    out: opt.OutFile = None,
    space: opt.Space = None,
) -> None:
    """Print the runs table of a dataset folder, to check, edit and pass back as DATA."""
    from brainlm.io.datasets import request_for_transcripts
    from brainlm.io.rows import folder_table

    table = folder_table(folder, space, lambda absent: say(f"Warning: {absent.why}"))
    with table_output(out) as write:
        write(table)
    if request := request_for_transcripts(table, folder):
        say(request)


@opt.including(opt.recordings)
def check(
    data: opt.Data,
    out: Annotated[Path | None, opt.out_option("Folder for a report with the lag plot.", "DIR")] = None,
    headers_only: Annotated[
        bool, Option("--headers-only", help="Do not load the BOLD, which the lag check needs.")
    ] = False,
    **given: Any,
) -> None:
    """List every problem of a data set and show each run's timing, without a language model."""
    from brainlm.study.check import run_check
    from brainlm.study.data import DataSettings

    recordings = opt.settings_from(DataSettings, given | {"data": data})
    with progress_bars() as progress:
        result = run_check(recordings, out, headers_only=headers_only, progress=progress)
    print_table(result.timing.round(3))
    for kind, sentences in (("Warning", result.warnings), ("Problem", result.problems)):
        for sentence in sentences:
            say(f"{kind}: {sentence}")
    say(f"Runs: {result.n_runs}. Problems: {len(result.problems)}. Warnings: {len(result.warnings)}.")
    if out is not None:
        say(f"Report: {out / 'report.html'}")
    if result.problems:
        raise Exit(2)
