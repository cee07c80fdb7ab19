"""The analysis of reading times, from files to a results folder."""

from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path

from brainlm.data.progress import Progress, silent
from brainlm.data.settings import Settings
from brainlm.io.outputs import output_folder, write_json, write_table, write_text
from brainlm.io.reading_times import read_reading_times
from brainlm.reading.analysis import ReadingAnalysis
from brainlm.reading.results import ReadingResult
from brainlm.reading.settings import ReadingSettings
from brainlm.report.page import render_page
from brainlm.report.reading import reading_sections
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import is_simulated

TABLES = ("words", "effects", "models", "linking", "curve", "random_effects")
OUTPUTS = (*(f"{name}.tsv" for name in TABLES), "summary.json")


class ReadingFiles(Settings):
    """The table of times and, if that lacks some words, the full word list."""

    table: Path
    text: Path | None = None


def run_reading_times(
    files: ReadingFiles,
    models: Sequence[ModelSettings],
    settings: ReadingSettings,
    out: Path,
    *,
    seed: int = 0,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda message: None,
) -> ReadingResult:
    """What `brainlm reading-times` does. `models` may be empty if `settings` name a column of surprisal.

    Nothing here is random, so `seed` is only recorded.
    """
    data = read_reading_times(files.table, settings, files.text)
    for note in data.notes:
        say(note)
    analysis = ReadingAnalysis(data, settings)
    lms = [model.load() for model in models]
    for lm in lms:
        lm.require_surprisal()
        lm.check_context(settings.context)
    inputs = [path for path in (files.table, files.text) if path]
    record = provenance([files, *models[:1], settings], lms, inputs, seed)
    simulated = is_simulated(files.table)
    with output_folder(out, "reading-times", record, OUTPUTS) as folder:
        # Copies, so that each model's weights are freed once it has read the texts.
        result = analysis.run(map(copy, lms), progress=progress)
        for name in TABLES:
            if len(table := getattr(result, name)):
                write_table(folder / f"{name}.tsv", table)
        write_json(folder / "summary.json", result.summary | {"simulated": simulated})
        sections = reading_sections(result, simulated=simulated)
        write_text(folder / "report.html", render_page("Reading times", sections, simulated=simulated))
    for note in result.notes[len(data.notes) :]:
        say(note)
    for warning in result.warnings:
        say(f"Warning: {warning}")
    return result
