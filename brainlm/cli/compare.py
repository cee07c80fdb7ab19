"""`brainlm compare`."""

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say


def compare(
    data: opt.Data,
    out: opt.OutFolder,
    models: opt.Models = None,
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
    features: opt.Features = None,
    controls: opt.Controls = None,
    pooling: opt.Pooling = None,
    hrf: opt.Hrf = False,
    delays: opt.Delays = None,
    word_classes: opt.WordClasses = None,
    seed: opt.Seed = 0,
) -> None:
    """Compare language models on the same recordings and splits, with paired tests per region."""
    given = dict(locals())
    from brainlm.encoding.settings import EncodingSettings
    from brainlm.study.compare import run_compare
    from brainlm.study.data import DataSettings
    from brainlm.study.model import ModelSettings

    with progress_bars() as progress:
        run_compare(
            opt.settings_from(DataSettings, given),
            [opt.settings_from(ModelSettings, given | {"model": name}) for name in models or ()],
            opt.settings_from(EncodingSettings, given),
            out,
            seed=seed,
            progress=progress,
            say=say,
        )
    say(f"Report: {out / 'report.html'}")
