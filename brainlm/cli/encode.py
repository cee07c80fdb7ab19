"""`brainlm encode` and `brainlm compare`."""

from typing import Annotated, Any

from brainlm.cli import options as opt
from brainlm.cli.console import reporting

_of_meaning = opt.panel("Interpretation")


def _interpretation(
    analyses: Annotated[
        opt.Items, _of_meaning("Any of predictability,context,forecast,lens,heads,phrases.", metavar="LIST")
    ] = None,
    predictor: Annotated[
        str | None, _of_meaning("What predictability gives the signed effect of (default surprisal).")
    ] = None,
    contexts: Annotated[
        opt.Items, _of_meaning("Windows that context tries (default 2,4,8,16,32,96).", metavar="LIST")
    ] = None,
    distances: Annotated[
        opt.Items, _of_meaning("Words ahead that forecast tries (default 1,2,4,8,16).", metavar="LIST")
    ] = None,
) -> None:
    """The fields of `EncodingSettings` that ask what a score means."""


@opt.including(opt.recordings, opt.predictors, opt.design, opt.running, _interpretation)
def encode(data: opt.Data, out: opt.OutFolder, model: opt.Model = opt.DEFAULT_MODEL, **given: Any) -> None:
    """Score how well a language model predicts each voxel and region, beyond simple controls."""
    from brainlm.study.encode import run_encode

    recordings, [source], encoding = opt.fit_settings(data, [model], given)
    with reporting(out) as shown:
        run_encode(recordings, source, encoding, out, seed=given["seed"], **shown)


@opt.including(opt.recordings, opt.predictors, opt.design, opt.running)
def compare(data: opt.Data, out: opt.OutFolder, models: opt.Models = None, **given: Any) -> None:
    """Compare language models on the same recordings and splits, with paired tests per region."""
    from brainlm.study.compare import run_compare

    with reporting(out) as shown:
        run_compare(*opt.fit_settings(data, models or (), given), out, seed=given["seed"], **shown)
