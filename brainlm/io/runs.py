"""Runs from a runs table or a dataset folder. BOLD is not loaded, and every problem is listed at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.data.space import BrainSpace
from brainlm.data.trials import Trials
from brainlm.io import bids, timing
from brainlm.io.confounds import Strategy, read_confounds, read_regressors
from brainlm.io.datasets import OnAbsent, warn_absent
from brainlm.io.files import refuse, why_absent
from brainlm.io.geometry import describe, require_same_geometry
from brainlm.io.images import read_image, read_mask
from brainlm.io.recordings import Loader, open_recording
from brainlm.io.rows import Row, read_run_rows
from brainlm.io.transcripts import Milliseconds, WholeSentences, read_descriptions, read_transcript
from brainlm.io.trials import read_events, read_trials, require_one_per_row

T = TypeVar("T")
Fields = dict[str, Any]
"""Values for some fields of a `Run`."""

# A mask on another grid must have at least this share of its volume inside the BOLD's.
LEAST_MASK_INSIDE = 0.1


def read_runs(
    data: str | Path | pd.DataFrame,
    subjects: Sequence[str] = (),
    *,
    on_error: Callable[[str, InputError], None] | None = None,
    **options: Any,
) -> list[Run]:
    """The runs of `subjects` (by default all) in a runs table or a dataset folder.

    With `on_error`, a subject with a bad file is passed to it and left out; by default all problems are
    raised together. `options` are those of `survey_runs`.
    """
    runs, problems = survey_runs(data, subjects, **options)
    if on_error is None:
        refuse(problem for own in problems.values() for problem in own)
        return runs
    for subject, own in problems.items():
        try:
            refuse(own)
        except InputError as error:
            on_error(subject, error)
    return [run for run in runs if run.subject not in problems]


def survey_runs(
    data: str | Path | pd.DataFrame,
    subjects: Sequence[str] = (),
    *,
    space: str | None = None,
    confound_strategy: Strategy = "auto",
    localiser: str | Path | None = None,
    trials: bool = False,
    on_absent: OnAbsent = warn_absent,
) -> tuple[list[Run], dict[str, list[str]]]:
    """The runs that can be read, and the problems of the others by subject.

    Parameters
    ----------
    space : which of a BIDS derivative's output spaces to read.
    confound_strategy : which columns of a confounds table to use; see `read_confounds`.
    localiser : the map for rows that name none; ``{subject}`` in it stands for each subject.
    trials : take a run that names no stimuli for responses to unknown trials, even if no other has trials.
    on_absent : is told of the runs that a BIDS folder has only in other spaces. By default it warns.
    """
    rows = read_run_rows(data, subjects, space, on_absent)
    reader = _Reader(confound_strategy, trials or any(row.trials or row.events for row in rows))
    runs: list[Run] = []
    firsts: dict[str, Run] = {}
    for row in rows:
        if localiser and not row.localiser:
            row = replace(row, localiser=Path(str(localiser).replace("{subject}", row.subject)).expanduser())
        if run := reader.read(row):
            first = firsts.setdefault(run.subject, run)
            reader.attempt(row, require_same_geometry, run.space, run.source, first.space, first.source)
            runs.append(run)
    return runs, reader.problems


class _Reader:
    """Reads rows, each shared file once, and collects their problems by subject."""

    def __init__(self, confound_strategy: Strategy, trial_design: bool) -> None:
        self.confound_strategy, self.trial_design = confound_strategy, trial_design
        self.problems: dict[str, list[str]] = {}
        self.transcript = cache(read_transcript)
        self.folders = bids.Folders()
        self.shared: dict[tuple, Any] = {}

    def attempt(self, row: Row, read: Callable[..., T], *arguments: Any, **options: Any) -> T | None:
        try:
            return read(*arguments, **options)
        except InputError as error:
            self.problems.setdefault(row.subject, []).append(str(error))
            return None

    def read(self, row: Row) -> Run | None:
        """The run, or None if it has problems; those that do not depend on each other are all found."""
        known = len(self.problems.get(row.subject, ()))
        for path in row.paths:
            self.attempt(row, refuse, [why_absent(path)])
        responses = self.trial_design and not (row.events or row.transcript)
        run = self.attempt(row, _bare_run, row, self.folders.sidecars(row.bold), responses)
        fields = self.attempt(row, self.words, row, run) or {}
        if run is None:
            return None
        for read in (self.trials, self.confounds, self.regressors, self.targets):
            fields |= self.attempt(row, read, row, run) or {}
        if len(self.problems.get(row.subject, ())) > known:
            return None
        run = replace(run, **fields)
        self.attempt(row, timing.require_overlap, run)
        return run

    def words(self, row: Row, run: Run | None) -> Fields:
        if row.transcript is None:
            return {}
        try:
            words = self.transcript(row.transcript, section=row.section, words=row.words, text=row.text)
        except WholeSentences:
            if row.split == "train":
                raise
            words = read_descriptions(row.transcript, section=row.section, words=row.words)
            return {"transcript": words, "described": True}
        except Milliseconds as error:
            if run is None:
                raise
            raise InputError(f"{error} The run lasts {run.n_volumes * run.tr:g} s.") from error
        return {"transcript": words}

    def trials(self, row: Row, run: Run) -> Fields:
        if row.events:
            return dict(zip(("trials", "events"), read_events(row.events, run), strict=True))
        if row.transcript or not self.trial_design:
            return {}
        trials = read_trials(row.trials) if row.trials else Trials([""] * run.n_volumes, source=run.source)
        require_one_per_row(trials, run)
        return {"trials": trials}

    def confounds(self, row: Row, run: Run) -> Fields:
        if row.confounds is None:
            return {}
        found = read_confounds(row.confounds, run.n_volumes, self.confound_strategy)._asdict()
        return {"confounds": found.pop("values"), **found, "notes": (*run.notes, *found["notes"])}

    def regressors(self, row: Row, run: Run) -> Fields:
        return {"regressors": read_regressors(row.regressors, run.n_volumes)} if row.regressors else {}

    def targets(self, row: Row, run: Run) -> Fields:
        """The space within the mask, and the localiser there. Runs on one grid share these large arrays."""
        whole = run.space
        grid = (whole.kind, whole.shape, str(whole.affine), str(whole.geometry))
        if (key := (row.mask, row.localiser, *grid)) not in self.shared:
            space = replace(whole, indices=_inside(row.mask, whole)) if row.mask else whole
            self.shared[key] = space.indices, read_image(row.localiser).at(space) if row.localiser else None
        indices, localiser = self.shared[key]
        assert isinstance(run.load, Loader)
        return {
            "space": replace(whole, indices=indices),
            "load": replace(run.load, positions=indices),
            "localiser": localiser,
            "masked": bool(row.mask),
        }


def _bare_run(row: Row, sidecars: list[Path], responses: bool) -> Run:
    """The run as its BOLD file, its sidecars and the row's own values describe it.

    The `responses` to trials have no timing, so their clock counts them from 1.
    """
    repeat = None if row.repeat is None else int(row.repeat)
    recording = open_recording(row.bold, right=row.bold_right, key=row.key, repeat=repeat)
    metadata = bids.metadata(sidecars)
    tr, notes = (1.0, []) if responses else timing.repetition_time(row.tr, metadata, recording.tr, row.bold)
    start, doubts = (
        (1.0, []) if responses else timing.first_time(row.start, row.stimulus_onset, metadata, row.bold)
    )
    within = [f"{name} {value}" for name, value in (("key", row.key), ("repeat", repeat)) if value]
    return Run(
        row.run,
        Loader(recording.load, recording.space.indices),
        recording.space,
        recording.n_volumes,
        tr,
        start,
        subject=row.subject,
        split=row.split,
        source=f"{row.bold} ({', '.join(within)})" if within else str(row.bold),
        files=tuple(map(str, (*row.paths, *sidecars))),
        notes=(*recording.notes, *notes, *doubts),
    )


def _inside(path: Path, whole: BrainSpace) -> np.ndarray:
    mask = read_mask(path)
    inside = np.flatnonzero(mask.at(whole) > 0)
    if not len(inside) or mask.share_covered(len(inside), (mask.values > 0).sum(), whole) < LEAST_MASK_INSIDE:
        raise InputError(
            f"{path} hardly overlaps the BOLD ({describe(whole)}). Give a mask in the same space as the BOLD."
        )
    return inside
