"""`brainlm decode`."""

from pathlib import Path
from typing import Annotated, Any

from brainlm.cli import options as opt
from brainlm.cli.console import reporting

_of_decoding, _of_search = opt.panel("Decoding"), opt.panel("Search")


def _decoding(
    runs: Annotated[
        opt.Items,
        _of_decoding("Decode this run, not those marked test; may be repeated.", "--run", metavar="<str>"),
    ] = None,
    fitted: Annotated[
        Path | None, _of_decoding("Results folder of an earlier decode, to use its decoder.", metavar="DIR")
    ] = None,
    embedder: Annotated[
        str | None, _of_decoding("Text encoder that scores meaning, or words (default all-MiniLM-L6-v2).")
    ] = None,
    describe: Annotated[
        bool | None,
        _of_decoding("For trials: write descriptions, or only rank texts.", "--describe/--no-describe"),
    ] = None,
    vocabulary: Annotated[
        Path | None, _of_search("The words to write (default: the training words).", metavar="FILE")
    ] = None,
    max_targets: Annotated[int | None, _of_search("Best-predicted targets to use (default 10000).")] = None,
    beam: Annotated[int | None, _of_search("Hypotheses kept after each word.")] = None,
    prior_weight: Annotated[
        float | None, _of_search("Weight of log p(words); more gives plainer text.")
    ] = None,
) -> None:
    """The fields of `DecodeSettings`."""


@opt.including(opt.recordings, opt.design, opt.running, _decoding)
def decode(data: opt.Data, out: opt.OutFolder, model: opt.Model = opt.DEFAULT_MODEL, **given: Any) -> None:
    """Decode the gist of what a person heard or saw, and score it against nulls."""
    from brainlm.study.decode import DecodeSettings, run_decode

    recordings, [source], encoding = opt.fit_settings(data, [model], given)
    settings = opt.settings_from(DecodeSettings, given)
    with reporting(out) as shown:
        run_decode(recordings, source, encoding, settings, out, seed=given["seed"], **shown)
