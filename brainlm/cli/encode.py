"""`brainlm encode`."""

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say


def encode(
    data: opt.Data,
    out: opt.OutFolder,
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
    features: opt.Features = None,
    controls: opt.Controls = None,
    pooling: opt.Pooling = None,
    hrf: opt.Hrf = False,
    delays: opt.Delays = None,
    analyses: opt.Analyses = None,
    predictor: opt.Predictor = None,
    contexts: opt.Contexts = None,
    distances: opt.Distances = None,
    word_classes: opt.WordClasses = None,
    seed: opt.Seed = 0,
) -> None:
    """Score how well a language model predicts each voxel and region, beyond simple controls."""
    given = dict(locals())
    from brainlm.encoding.settings import EncodingSettings
    from brainlm.study.data import DataSettings
    from brainlm.study.encode import run_encode
    from brainlm.study.model import ModelSettings

    with progress_bars() as progress:
        run_encode(
            opt.settings_from(DataSettings, given),
            opt.settings_from(ModelSettings, given),
            opt.settings_from(EncodingSettings, given),
            out,
            seed=seed,
            progress=progress,
            say=say,
        )
    say(f"Report: {out / 'report.html'}")
