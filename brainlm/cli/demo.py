"""`brainlm demo`."""

from pathlib import Path

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say


def demo(
    out: opt.OutFolder = Path("brainlm-demo"),
    model: opt.Model = opt.DEFAULT_MODEL,
    device: opt.Device = None,
    dtype: opt.Dtype = "float32",
    seed: opt.Seed = 0,
) -> None:
    """Run encoding, decoding and reading times on the bundled, simulated sample."""
    given = dict(locals())
    from brainlm.study.demo import run_demo
    from brainlm.study.model import ModelSettings

    with progress_bars() as progress:
        run_demo(opt.settings_from(ModelSettings, given), out, seed=seed, progress=progress, say=say)
    say(f"Report: {out / 'report.html'}")
