"""`brainlm simulate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from brainlm.cli import options as opt
from brainlm.cli.console import progress_bars, say
from brainlm.data.errors import InputError

# Not the model that the other commands fit by default: finding a model's own activations would be too easy.
SOURCE_MODEL = "EleutherAI/pythia-70m"


def _simulation(
    n_subjects: Annotated[int | None, Option(help="Number of subjects (default 2).")] = None,
    repeats: Annotated[int | None, Option(help="Presentations of the test story (default 2).")] = None,
    tr: Annotated[float | None, Option(help="Seconds between volumes (default 2).")] = None,
    voxel_size: Annotated[float | None, Option(help="Millimetres, from 2 to 20 (default 9).")] = None,
    signal: Annotated[
        float | None,
        Option(help="Share of a responsive voxel's variance that words explain (default 0.5); 0 is noise."),
    ] = None,
) -> None:
    """The fields of `SimulationSettings`."""


@opt.including(_simulation, opt.running)
def simulate(
    texts: Annotated[
        list[Path] | None,
        Argument(
            metavar="TEXT", help="Two or more plain texts, the last for testing (default: the sample's)."
        ),
    ] = None,
    out: opt.OutFolder = Path("brainlm-simulated"),
    pictures: Annotated[
        bool, Option("--pictures", help="Simulate responses to captioned pictures, in place of stories.")
    ] = False,
    model: opt.Model = SOURCE_MODEL,
    **given: Any,
) -> None:
    """Simulate story-listening fMRI whose regions follow known layers, surprisal, word rate or nothing."""
    from brainlm.simulation.settings import SimulationSettings

    [source], settings = opt.models_from([model], given), opt.settings_from(SimulationSettings, given)
    if pictures and (texts or given["tr"] or given["voxel_size"]):
        raise InputError(
            "--pictures makes its own captions and responses. Drop the texts, --tr and --voxel-size."
        )
    if pictures:
        from brainlm.study.pictures import run_simulate_pictures

        run_simulate_pictures(source, settings, out)
    else:
        from brainlm.study.simulate import run_simulate

        with progress_bars() as progress:
            run_simulate(source, settings, out, texts or (), progress)
    say(f"Simulated runs: {out / 'runs.tsv'}. What was planted: {out / 'truth.json'}")
