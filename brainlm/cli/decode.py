"""`brainlm decode`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say

_SEARCH = "Search"


def decode(
    data: opt.Data,
    out: opt.OutFolder,
    runs: Annotated[
        list[str] | None, Option("--run", help="Decode this run, not those marked test; may be repeated.")
    ] = None,
    fitted: Annotated[
        Path | None, Option(help="Results folder of an earlier decode, to use its decoder.")
    ] = None,
    embedder: Annotated[
        str | None, Option(help="Text encoder that scores meaning (default all-MiniLM-L6-v2), or 'words'.")
    ] = None,
    describe: Annotated[
        bool | None,
        Option("--describe/--no-describe", help="For trials: write descriptions, or only rank texts."),
    ] = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    layers: opt.Layers = None,
    context: opt.Context = None,
    language: opt.Language = None,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
    subjects: opt.Subjects = None,
    atlas: opt.Atlas = None,
    labels: opt.Labels = None,
    localiser: opt.Localiser = None,
    top_fraction: opt.TopFraction = None,
    region_means: opt.RegionMeans = False,
    space: opt.Space = None,
    confound_strategy: opt.ConfoundStrategy = None,
    detrend: opt.Detrend = True,
    high_pass: opt.HighPass = None,
    pooling: opt.Pooling = None,
    hrf: opt.Hrf = False,
    delays: opt.Delays = None,
    vocabulary: Annotated[
        Path | None,
        Option(
            help="Text file of the words to write (default: the training words).", rich_help_panel=_SEARCH
        ),
    ] = None,
    max_targets: Annotated[
        int | None, Option(help="Best-predicted targets to use (default 10000).", rich_help_panel=_SEARCH)
    ] = None,
    beam: Annotated[
        int | None, Option(help="Hypotheses kept after each word.", rich_help_panel=_SEARCH)
    ] = None,
    prior_weight: Annotated[
        float | None, Option(help="Weight of log p(words); more gives plainer text.", rich_help_panel=_SEARCH)
    ] = None,
    seed: opt.Seed = 0,
) -> None:
    """Decode the gist of what a person heard or saw, and score it against nulls."""
    given = dict(locals())
    from brainlm.encoding.settings import EncodingSettings
    from brainlm.study.data import DataSettings
    from brainlm.study.decode import DecodeSettings, run_decode
    from brainlm.study.model import ModelSettings

    with progress_bars() as progress:
        run_decode(
            opt.settings_from(DataSettings, given),
            opt.settings_from(ModelSettings, given),
            opt.settings_from(EncodingSettings, given),
            opt.settings_from(DecodeSettings, given),
            out,
            seed=seed,
            progress=progress,
            say=say,
        )
    say(f"Report: {out / 'report.html'}")
