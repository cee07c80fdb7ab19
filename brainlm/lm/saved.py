"""The files of a model that brainlm trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brainlm.io.archive import write_arrays
from brainlm.io.files import reading
from brainlm.io.outputs import write_json
from brainlm.lm.sources import TRAINED_FORMAT, TRAINED_SETTINGS, TRAINED_WEIGHTS, Source


@dataclass(frozen=True, eq=False)
class SavedModel:
    """`settings` hold at least the family and the vocabulary."""

    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def write(self, folder: Path) -> None:
        """Writes the files that `LanguageModel(folder)` loads."""
        write_json(folder / TRAINED_SETTINGS, {"format": TRAINED_FORMAT, **self.settings})
        write_arrays(folder / TRAINED_WEIGHTS, self.arrays)


def read_weights(source: Source) -> dict[str, np.ndarray]:
    """The arrays of a trained model."""
    path = Path(source.location) / TRAINED_WEIGHTS
    with reading(path, "a model's weights"), np.load(path, allow_pickle=False) as archive:
        return dict(archive)
