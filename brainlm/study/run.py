"""A whole study: resumable, and on as many workers as there are."""

import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from brainlm.data.progress import Progress, silent
from brainlm.io.outputs import output_folder, write_table, write_text
from brainlm.report.page import render_page, render_section, table_html
from brainlm.study.executors import executor
from brainlm.study.file import Study, read_study
from brainlm.study.jobs import Failure
from brainlm.study.ledger import Part
from brainlm.study.plan import Plan
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated
from brainlm.study.summaries import Summaries


def results_folder(study: Study, out: Path | str | None) -> Path:
    """The one asked for, the file's `out`, or ``<name>-results`` in the working folder."""
    return Path(out or study.out or f"{study.path.stem}-results").absolute()


def list_jobs(study: Study, out: Path | str | None = None) -> pd.DataFrame:
    """Each part of a study and its status: done, to do or failed. Nothing is written."""
    plan = Plan(study, results_folder(study, out))
    return _statuses(plan, plan.failures)


def run_study(
    study: Study | Path | str,
    out: Path | str | None = None,
    *,
    jobs: int = 0,
    scheduler: str | None = None,
    progress: Progress = silent,
    say: Callable[[str], None] = warnings.warn,
) -> list[Failure]:
    """Does what is not yet done, writes one report, and gives what failed.

    `jobs` is the number of workers on this machine, and `scheduler` the address of a Dask scheduler.
    `say` is told of runs that a BIDS folder has only in other spaces.
    """
    study = study if isinstance(study, Study) else read_study(Path(study))
    out = results_folder(study, out)
    plan = Plan(study, out)
    for each in plan.absent:
        say(each.why)
    failures = list(plan.failures)
    record = provenance(
        filter(None, [study.data]), [model.load() for model in study.models], [study.path], study.seed
    )
    with Part(out, ".", "").claimed(), output_folder(out, "run", record, ["jobs.tsv"]) as folder:
        if plan.jobs:
            with executor(jobs, scheduler, study.slurm) as execute:
                for label, stage in (("Reading texts", plan.features), ("Jobs", plan.jobs)):
                    for _, failed in zip(progress(stage, label), execute(stage), strict=True):
                        failures += failed
        summaries = Summaries(plan)
        sections = [section for each in study.analyses for section in each.module.summarise(summaries, each)]
        failures = sorted([*failures, *summaries.failures], key=lambda failure: failure.part)
        statuses = _statuses(plan, failures)
        write_table(folder / "jobs.tsv", statuses)
        failed_rows = statuses[statuses["status"] != "done"]
        overview = render_section(
            "Study",
            "study.html",
            absent=plan.absent,
            n_jobs=len(statuses),
            n_failed=len(failed_rows),
            table=table_html(failed_rows),
        )
        tables = [each.settings[0].table for each in study.analyses if each.kind == "reading-times"]
        simulated = summaries.simulated or any(map(is_simulated, tables))
        write_text(
            folder / "report.html", render_page(study.path.stem, [overview, *sections], simulated=simulated)
        )
    return failures


def _statuses(plan: Plan, failures: list[Failure]) -> pd.DataFrame:
    rows = {
        part.name: ("done" if part.done else "to do", "") for parts in plan.parts.values() for part in parts
    }
    rows |= {failure.part: ("failed", failure.why) for failure in failures}
    return pd.DataFrame([(name, *row) for name, row in rows.items()], columns=["job", "status", "why"])
