"""What an encoding analysis found."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from brainlm.data.run import Exclusion
from brainlm.data.space import BrainSpace, Regions
from brainlm.encoding.settings import EncodingSettings
from brainlm.encoding.stretches import Stretches
from brainlm.stats.nulls import ShiftNull


@dataclass(frozen=True, eq=False)
class TimeCourse:
    """Region means over one held-out run: `times` (n_volumes,), the others (n_volumes, n_regions)."""

    run: str
    times: np.ndarray
    recorded: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True, eq=False)
class SubjectResult:
    """One subject's held-out scores.

    Attributes
    ----------
    scores : a row per target of `space`, in its order. Columns: subject, target, region, layer, r,
        r_baseline, r_gain, p, q, p_gain, q_gain, ceiling.
    regions : a row per region. Columns: subject, region, n_targets, r, r_baseline, r_gain, p, q, p_gain,
        q_gain, ceiling.
    layers : a row per region and layer tried. Columns: subject, region, layer, r, r_gain. Empty where no
        feature has layers.
    layer : the layer chosen on training data, or None where no feature has layers.
    validation : how data were held out, as a phrase for the methods paragraph.
    time_course : the first held-out run, whatever its score.
    nulls : the regions' null scores under "r" and "r_gain", from which the group's are made.
    parcels : as in `Subject`.
    pooling : for trials, which `n_volumes` then counts, "mean" or "last" word. None for stories.
    tables : those that interpret the fit, such as "partition". `nulls` has theirs as ``table/score``.
    estimated : whether the trials' responses were estimated from raw runs.
    """

    subject: str
    scores: pd.DataFrame
    regions: pd.DataFrame
    layers: pd.DataFrame
    layer: int | None
    space: BrainSpace
    membership: Regions
    tr: float
    delays: tuple[float, ...] | None
    n_runs: int
    n_volumes: int
    validation: str
    time_course: TimeCourse
    nulls: dict[str, ShiftNull]
    stretches: Stretches
    exclusions: tuple[Exclusion, ...]
    parcels: tuple[BrainSpace, Regions] | None = None
    pooling: str | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    estimated: bool = False


@dataclass(frozen=True, eq=False)
class EncodingResult:
    """Every subject's scores, and the group's.

    Attributes
    ----------
    scores, regions, layers : the subjects' tables, stacked. With several subjects, `regions` and `layers`
        also have rows whose subject is "group"; in `regions` these add n_subjects, r_sem and r_gain_sem.
    exclusions : all that was left out or changed, whole subjects included.
    tables : those that interpret the fit, stacked, with the group's rows; see docs/interpretation.md.
    """

    subjects: tuple[SubjectResult, ...]
    scores: pd.DataFrame
    regions: pd.DataFrame
    layers: pd.DataFrame
    model: str
    settings: EncodingSettings
    exclusions: tuple[Exclusion, ...]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
