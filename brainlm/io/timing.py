"""When a run's volumes were sampled, and whether its transcript fits them."""

from pathlib import Path
from typing import Any

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.run import Run

TR_RANGE = (0.05, 30.0)
# A transcript barely overlaps its run below this share of its words, or of the run's duration.
LEAST_WORDS, LEAST_DURATION = 1 / 3, 0.1


def repetition_time(
    given: float | None, sidecar: dict[str, Any], header: float | None, bold: Path
) -> tuple[float, list[str]]:
    """The TR from the runs table, else the sidecar, else the header; and a note if the next disagrees."""
    sources = {"the runs table": given, "the sidecar": sidecar.get("RepetitionTime"), "the header": header}
    stated = [(where, value) for where, value in sources.items() if value is not None]
    remedy = "Give the seconds between volumes under `tr` in the runs table."
    if not stated:
        raise InputError(f"{bold} does not say what its TR is. {remedy}")
    where, tr = stated[0]
    if where == "the header" and "VolumeTiming" in sidecar:
        raise InputError(
            f"{bold}: the sidecar has VolumeTiming, as for sparse sampling, so the header's TR may not hold. "
            "If the volumes are evenly spaced, give `tr` and `start` in the runs table."
        )
    if not _is_tr(tr):
        hint = " It may be in milliseconds." if isinstance(tr, int | float) and tr > TR_RANGE[1] else ""
        raise InputError(f"{bold}: {where} gives a TR of {tr!r} s, which cannot be right.{hint} {remedy}")
    notes = [
        f"The TR of {tr:g} s from {where} was used, although {other} gives {value:g} s."
        for other, value in stated[1:2]
        if _is_tr(value) and abs(value - tr) > 1e-4
    ]
    return float(tr), notes


def lacks_start(sidecar: dict[str, Any]) -> bool:
    """Whether the slices were moved to one time, often half a TR, and the sidecar does not say which."""
    return sidecar.get("SliceTimingCorrected") is True and sidecar.get("StartTime") is None


def first_time(
    start: float | None, stimulus_onset: float | None, sidecar: dict[str, Any], bold: Path
) -> tuple[float, list[str]]:
    """When the first volume was sampled, in seconds on the transcript's clock; and a note on any doubt."""
    if start is not None and stimulus_onset is not None:
        raise InputError(f"{bold}: the runs table gives both `start` and `stimulus_onset`. Leave one empty.")
    if start is not None:
        return start, []
    sampled = sidecar.get("StartTime") or 0.0
    if not isinstance(sampled, int | float) or not np.isfinite(sampled):
        raise InputError(f"{bold}: the sidecar's StartTime is {sampled!r}. Write it as a number of seconds.")
    note = (
        "The sidecar says that slice timing was corrected, but has no StartTime, so 0 was used. If the "
        "reference was the middle slice, the volumes lie half a TR later: give `start` in the runs table."
    )
    return sampled - (stimulus_onset or 0.0), [note] * lacks_start(sidecar)


def words_in_scan(run: Run) -> float:
    """The share of the transcript's words that fall within the run."""
    assert run.transcript is not None
    onsets = run.transcript.onsets
    return float(np.mean((onsets >= run.start - run.tr) & (onsets < run.start + run.n_volumes * run.tr)))


def require_overlap(run: Run) -> None:
    """Refuses a transcript that barely overlaps its run, or whose length shows a transposed array."""
    if run.transcript is None:
        return
    first, last = run.transcript.onsets.min(), run.transcript.offsets.max()
    duration = run.n_volumes * run.tr
    both = (
        f"The run lasts {duration:g} s ({run.n_volumes} volumes, from {run.start:g} s), and the words of "
        f"{run.transcript.source} last {last - first:.0f} s (from {first:g} s to {last:g} s)."
    )
    if run.space.kind == "columns" and run.space.names is None:
        n_columns = run.space.shape[0]
        misfit, turned = (abs(run.start + n * run.tr - last) for n in (run.n_volumes, n_columns))
        slack = max(30, 0.15 * (last - first))
        if (
            misfit > max(slack, 2 * turned)
            and turned < slack
            and abs(n_columns * run.tr - last + first) < 2 * slack
        ):
            raise InputError(
                f"{run.source} seems to be transposed. {both} Its {n_columns} columns would fit as volumes: "
                "save it as (n_volumes, n_targets)."
            )
    overlap = min(last, run.start + duration) - max(first, run.start)
    if words_in_scan(run) < LEAST_WORDS or overlap < LEAST_DURATION * duration:
        raise InputError(
            f"{run.source}: the transcript barely overlaps the run. {both} Check that it is this run's "
            "transcript and is in seconds, and check `tr`, `start` and `stimulus_onset`."
        )


def _is_tr(value: Any) -> bool:
    return isinstance(value, int | float) and TR_RANGE[0] <= value <= TR_RANGE[1]
