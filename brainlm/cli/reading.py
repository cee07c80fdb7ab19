"""`brainlm reading-times`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say


def _column(help: str, *names: str) -> Any:
    return Option(*names, help=help, metavar="COL", rich_help_panel="Columns")


def _choice(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Analysis")


def reading_times(
    table: Annotated[Path, Argument(metavar="TABLE", help="Word means, or a row per participant and word.")],
    out: opt.OutFolder,
    rt: Annotated[str, _column("The reading times.")],
    word: Annotated[str | None, _column("The words (default word).")] = None,
    by: Annotated[list[str] | None, _column("What separates texts (default item, story or text).")] = None,
    position: Annotated[str | None, _column("A word's place in its text (default position or zone).")] = None,
    participant: Annotated[str | None, _column("Who read the word; gives a mixed model.")] = None,
    surprisal: Annotated[list[str] | None, _column("Your own surprisal, in bits; may be repeated.")] = None,
    predictors: Annotated[
        list[str] | None,
        _column(
            "More for the baseline: your columns, position, sentence_final.", "--predictors", "--predictor"
        ),
    ] = None,
    text: Annotated[Path | None, Option(help="The full word list, under the same column names.")] = None,
    unit: Annotated[str | None, _choice("ms or s; by default told from the times' size.")] = None,
    log: Annotated[bool, _choice("Model log times.", "--log")] = False,
    entropy: Annotated[bool, _choice("Add the model's entropy as a predictor.", "--entropy")] = False,
    spillover: Annotated[int | None, _choice("Earlier words in the regression (default 2).")] = None,
    min_rt: Annotated[float | None, _choice("Shortest time kept, in ms (default 80; 0 for means).")] = None,
    max_rt: Annotated[float | None, _choice("Longest time kept, in ms (default 3000).")] = None,
    skipped: Annotated[str | None, _choice("Times of 0: drop (the default) or keep as zero.")] = None,
    boundary_correction: Annotated[bool, _choice("Count a word's ending towards that word.")] = True,
    leading_space: Annotated[bool, _choice("Put a space before each text.", "--leading-space")] = False,
    models: opt.Models = None,
    context: opt.Context = None,
    language: opt.Language = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
    seed: opt.Seed = 0,
) -> None:
    """Relate surprisal to reading times: slopes, spillover, held-out gain and the linking function."""
    given = dict(locals())
    from brainlm.reading.settings import ReadingSettings
    from brainlm.study.model import ModelSettings
    from brainlm.study.reading import ReadingFiles, run_reading_times

    given |= {name: ",".join(given[name]) for name in ("by", "surprisal", "predictors") if given[name]}
    files, settings = opt.settings_from(ReadingFiles, given), opt.settings_from(ReadingSettings, given)
    names = dict.fromkeys(models or ([] if surprisal else [opt.DEFAULT_MODEL]))
    sources = [opt.settings_from(ModelSettings, given | {"model": name}) for name in names]
    with progress_bars() as progress:
        run_reading_times(files, sources, settings, out, seed=seed, progress=progress, say=say)
    say(f"Report: {out / 'report.html'}")
