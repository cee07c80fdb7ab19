"""The check of a data set, from files to a report."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import Exclusion
from brainlm.io.outputs import output_folder, write_table, write_text
from brainlm.io.runs import survey_runs
from brainlm.preprocessing.checks import DataCheck, check_runs
from brainlm.study.data import DataSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated


def run_check(
    data: DataSettings, out: Path | None = None, *, headers_only: bool = False, progress: Progress = silent
) -> DataCheck:
    """What `brainlm check` does. A file that cannot be read is a problem; the other runs are checked."""
    absent: list[Exclusion] = []
    runs, by_subject = survey_runs(data.data, data.subjects, on_absent=absent.append, **data.reading)
    problems, atlas = [problem for own in by_subject.values() for problem in own], None
    try:
        atlas = data.read_atlas()
    except InputError as error:
        problems.append(str(error))
    files: list[Path | str] = [
        data.data,
        *(atlas.files if atlas else ()),
        *(file for run in runs for file in run.files),
    ]
    if headers_only:  # Checksums would read the BOLD after all.
        files = [data.data]
    with (
        nullcontext()
        if out is None
        else output_folder(out, "check", provenance([data], [], files, 0), ["timing.tsv", "lags.tsv"])
    ) as folder:
        check = check_runs(runs, data, atlas, headers_only=headers_only, progress=progress)
        check = replace(
            check,
            problems=tuple(dict.fromkeys([*problems, *check.problems])),
            warnings=(*(each.why for each in absent), *check.warnings),
        )
        if folder is not None:
            from brainlm.report.check import check_sections
            from brainlm.report.page import render_page

            write_table(folder / "timing.tsv", check.timing)
            write_table(folder / "lags.tsv", check.lags)
            simulated = is_simulated(data.data)
            page = render_page("Data check", check_sections(check, simulated), simulated=simulated)
            write_text(folder / "report.html", page)
    return check
