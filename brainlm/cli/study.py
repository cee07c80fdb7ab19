"""`brainlm run` and `brainlm cache`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from brainlm.cli import options as opt
from brainlm.cli.console import print_table, progress_bars, say


def run(
    study: Annotated[Path, Argument(metavar="STUDY.toml", help="The study's data, models and analyses.")],
    out: Annotated[
        Path | None, opt.out_option("Folder for the results (default STUDY-results).", "DIR")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Workers on this machine, which share its cores.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the jobs and what is done; run nothing.")
    ] = False,
    device: opt.Device = None,
    dtype: Annotated[str | None, opt.of_model("float32 or bfloat16, in place of the file's.")] = None,
) -> None:
    """Run a whole study. Run it again to resume, or to redo only what has changed."""
    from brainlm.study.file import read_study
    from brainlm.study.run import list_jobs, results_folder, run_study

    read = read_study(study, device=device, dtype=dtype)
    if dry_run:
        print_table(list_jobs(read, out))
        return
    with progress_bars() as progress:
        failures = run_study(read, out, jobs=jobs or 0, scheduler=scheduler, progress=progress, say=say)
    for failure in failures:
        say(f"Failed: {failure.part}: {failure.why}")
    say(f"Report: {results_folder(read, out) / 'report.html'}")
    if failures:
        raise Exit(2 if all(failure.bad_input for failure in failures) else 1)


def cache(clear: Annotated[bool, Option("--clear", help="Delete the cached features.")] = False) -> None:
    """Show where features are cached and how much room they take."""
    from brainlm.io.cache import ArrayCache

    store = ArrayCache()
    n_entries, n_bytes = store.clear() if clear else store.size()
    print(f"{store.folder}: {'deleted ' * clear}{n_entries:,} entries, {n_bytes / 1e6:,.1f} MB")
