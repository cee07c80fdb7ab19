"""Writes a simulated picture study that the other commands can read."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from brainlm.io.outputs import output_folder, write_json, write_table
from brainlm.simulation.pictures import PictureSimulation, simulate_pictures
from brainlm.simulation.settings import SimulationSettings
from brainlm.study.model import ModelSettings
from brainlm.study.provenance import provenance
from brainlm.study.sample import TRUTH


def run_simulate_pictures(model: ModelSettings, settings: SimulationSettings, out: Path) -> PictureSimulation:
    """What `brainlm simulate --pictures` does."""
    record: dict[str, Any] = {}
    with output_folder(out, "simulate", record, ("runs.tsv", TRUTH, "*_simulated.*", "images/*")) as folder:
        lm = model.load()
        simulation = simulate_pictures(lm, settings)
        (folder / "images").mkdir()
        for name, scene in simulation.scenes.items():
            Image.fromarray(scene.draw()).save(folder / name, optimize=True)
        rows = []
        for run in simulation.runs:
            assert run.trials is not None
            bold, trials = (f"{run.subject}_{run.name}_simulated.{suffix}" for suffix in ("npy", "tsv"))
            np.save(folder / bold, run.load().astype(np.float16))
            write_table(folder / trials, pd.DataFrame({"text": run.trials.texts, "image": run.trials.images}))
            rows.append(
                {"subject": run.subject, "run": run.name, "split": run.split, "bold": bold, "trials": trials}
            )
        write_table(folder / "runs.tsv", pd.DataFrame(rows))
        write_json(folder / TRUTH, simulation.truth)
        record.update(provenance([model, settings], [lm], [], settings.seed))
    return simulation
