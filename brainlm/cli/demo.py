"""`brainlm demo`."""

from pathlib import Path
from typing import Any

from brainlm.cli import options as opt
from brainlm.cli.console import reporting


@opt.including(opt.running)
def demo(
    out: opt.OutFolder = Path("brainlm-demo"), model: opt.Model = opt.DEFAULT_MODEL, **given: Any
) -> None:
    """Run encoding, decoding and reading times on the bundled, simulated sample."""
    from brainlm.study.demo import run_demo

    [source] = opt.models_from([model], given)
    with reporting(out) as shown:
        run_demo(source, out, seed=given["seed"], **shown)
