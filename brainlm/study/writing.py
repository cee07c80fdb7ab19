"""The outputs that several fMRI analyses write."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from brainlm.data.run import Exclusion
from brainlm.encoding.results import SubjectResult
from brainlm.io.maps import write_map
from brainlm.io.outputs import write_table


def write_subject_map(stem: Path, result: SubjectResult, values: np.ndarray, fill: float) -> None:
    """One value per target, in the input's geometry. A region's mean is painted over the region."""
    space = result.space
    if result.parcels is not None:
        space, regions = result.parcels
        values = np.append(values, fill)[regions.labels]
    write_map(stem, space, values, fill)


def write_exclusions(exclusions: Iterable[Exclusion], folder: Path) -> None:
    write_table(
        folder / "exclusions.tsv", pd.DataFrame(map(asdict, exclusions), columns=["subject", "what", "why"])
    )
