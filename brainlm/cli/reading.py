"""`brainlm reading-times`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from brainlm.cli import options as opt
from brainlm.cli.console import reporting

_of_table, _of_analysis = opt.panel("Times"), opt.panel("Analysis")


def _reading(
    rt: Annotated[str, _of_table("Column of the reading times.", metavar="COL")],
    participant: Annotated[
        str | None, _of_table("Column of the readers, which gives a mixed model.", metavar="COL")
    ] = None,
    unit: Annotated[str | None, _of_table("ms or s (default: told from the times' size).")] = None,
    min_rt: Annotated[float | None, _of_table("Shortest time kept, in ms (default 80; 0 for means).")] = None,
    max_rt: Annotated[float | None, _of_table("Longest time kept, in ms (default 3000).")] = None,
    skipped: Annotated[str | None, _of_table("drop a time of 0, or keep it as zero (default drop).")] = None,
    word: opt.Word = None,
    by: opt.By = None,
    position: opt.Position = None,
    text: Annotated[
        Path | None, opt.of_text("The full word list, under the same column names.", metavar="FILE")
    ] = None,
    boundary_correction: opt.BoundaryCorrection = True,
    leading_space: opt.LeadingSpace = False,
    surprisal: Annotated[
        opt.Items, _of_analysis("Columns of your own surprisal, in bits.", metavar="LIST")
    ] = None,
    predictors: Annotated[
        opt.Items,
        _of_analysis(
            "More for the baseline: your columns, position, sentence_final.",
            "--predictors",
            "--predictor",
            metavar="LIST",
        ),
    ] = None,
    log: Annotated[bool, _of_analysis("Model log times.", "--log")] = False,
    entropy: Annotated[bool, _of_analysis("Add the model's entropy as a predictor.", "--entropy")] = False,
    spillover: Annotated[int | None, _of_analysis("Earlier words in the regression (default 2).")] = None,
    context: opt.Context = None,
    language: opt.Language = None,
) -> None:
    """The fields of `ReadingFiles` and `ReadingSettings`."""


@opt.including(_reading, opt.running)
def reading_times(
    table: Annotated[Path, Argument(metavar="TABLE", help="Word means, or a row per participant and word.")],
    out: opt.OutFolder,
    models: opt.Models = None,
    **given: Any,
) -> None:
    """Relate surprisal to reading times: slopes, spillover, held-out gain and the linking function."""
    from brainlm.reading.settings import ReadingSettings
    from brainlm.study.reading import ReadingFiles, run_reading_times

    files = opt.settings_from(ReadingFiles, given | {"table": table})
    settings = opt.settings_from(ReadingSettings, given)
    names = list(dict.fromkeys(models or ([] if settings.surprisal else [opt.DEFAULT_MODEL])))
    with reporting(out) as shown:
        run_reading_times(files, opt.models_from(names, given), settings, out, seed=given["seed"], **shown)
