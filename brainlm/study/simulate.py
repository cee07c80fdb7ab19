"""Writes a simulated data set that the other commands can read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.space import BrainSpace
from brainlm.io.confounds import MOTION
from brainlm.io.files import read_text, refuse, why_absent
from brainlm.io.outputs import file_label, output_folder, write_json, write_table
from brainlm.simulation.dataset import Simulation, simulate_dataset, time_stories
from brainlm.simulation.reading import simulate_reading
from brainlm.simulation.settings import SimulationSettings
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import TRUTH, sample_folder

_FILES = (
    "runs.tsv",
    "reading_times.tsv",
    "labels.tsv",
    "atlas.nii.gz",
    "mask.nii.gz",
    TRUTH,
    "*/*_simulated*",
)


def run_simulate(
    model: ModelSettings,
    settings: SimulationSettings,
    out: Path,
    texts: Sequence[Path] = (),
    progress: Progress = silent,
) -> Simulation:
    """Simulates listeners and readers of `texts`, by default the sample's. The last is the test story."""
    paths = list(texts) or sorted((sample_folder() / "stories").glob("*.txt"))
    refuse(map(why_absent, paths))
    named = {file_label(path.stem): path for path in paths}
    runs = [*named][:-1] + [f"{[*named][-1]}_{repeat + 1}" for repeat in range(settings.repeats)]
    if len(named) < len(paths) or len({run.casefold() for run in runs}) < len(runs):
        raise InputError(
            f"Runs are named after their texts, and {', '.join(map(str, paths))} would give two the same "
            "name. Rename a file."
        )
    written = {name: read_text(path) for name, path in named.items()}
    stories = time_stories(written, settings.seed)
    record: dict[str, Any] = {}
    with output_folder(out, "simulate", record, _FILES) as folder:
        lm = model.load()
        simulation = simulate_dataset(stories, lm, settings, progress)
        words = {name: text.split() for name, text in written.items()}
        trials, planted = simulate_reading(words, lm, settings.seed, effect=settings.signal > 0)
        simulation.truth["reading_times"] = planted
        write_table(folder / "reading_times.tsv", trials)
        write_simulation(simulation, folder, progress)
        record.update(provenance([model, settings], [lm], paths, settings.seed))
    return simulation


def write_simulation(simulation: Simulation, folder: Path, progress: Progress = silent) -> None:
    """Writes runs.tsv with all that it names, the atlas with its labels, and the truth."""
    space, regions = simulation.space, simulation.regions
    for part in ("bold", "confounds", "transcripts"):
        (folder / part).mkdir()
    transcripts = {}
    for name, story in simulation.stories.items():
        transcripts[story] = f"transcripts/{name}_simulated.tsv"
        words = pd.DataFrame({"word": story.words, "onset": story.onsets, "offset": story.offsets})
        write_table(folder / transcripts[story], words)
    rows = []
    for run in progress(simulation.runs, "Simulating runs"):
        assert run.transcript is not None
        stem = f"{run.subject}_{run.name}_simulated"
        bold, confounds = f"bold/{stem}.nii.gz", f"confounds/{stem}.tsv"
        _write_image(folder / bold, space, run.load().T, run.tr)
        write_table(folder / confounds, pd.DataFrame(run.confounds, columns=MOTION))
        rows.append(
            {
                "subject": run.subject,
                "run": run.name,
                "split": run.split,
                "tr": run.tr,
                "stimulus_onset": -run.start,
                "bold": bold,
                "transcript": transcripts[run.transcript],
                "confounds": confounds,
                "mask": "mask.nii.gz",
            }
        )
    write_table(folder / "runs.tsv", pd.DataFrame(rows))
    _write_image(folder / "mask.nii.gz", space, np.ones(space.n_targets))
    _write_image(folder / "atlas.nii.gz", space, regions.labels + 1)
    labels = {"index": range(1, len(regions.names) + 1), "name": regions.names, "origin": "simulated"}
    write_table(folder / "labels.tsv", pd.DataFrame(labels))
    write_json(folder / TRUTH, simulation.truth)


def _write_image(path: Path, space: BrainSpace, values: np.ndarray, tr: float | None = None) -> None:
    """Writes (n_targets,) or, with `tr`, (n_targets, n_volumes) whole numbers."""
    grid = np.zeros(space.shape + values.shape[1:], dtype=np.int16)
    grid[np.unravel_index(space.indices, space.shape)] = values
    image = nibabel.Nifti1Image(grid, space.affine)
    image.set_sform(space.affine, code=space.geometry["code"])
    image.header["descrip"] = "Simulated by brainlm; not a recording"
    image.header.set_xyzt_units("mm", "sec")
    if tr:
        image.header.set_zooms((*image.header.get_zooms()[:3], tr))
    image.to_filename(path)
