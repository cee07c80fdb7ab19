"""Runs from a runs table or a dataset folder. BOLD is not loaded, and every problem is listed at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.data.space import BrainSpace
from brainlm.io import bids, timing
from brainlm.io.confounds import Confounds, Strategy, read_confounds, read_regressors
from brainlm.io.files import refuse, why_absent
from brainlm.io.geometry import describe, require_same_geometry
from brainlm.io.images import read_image, read_mask
from brainlm.io.recordings import Recording, open_recording
from brainlm.io.rows import Row, read_run_rows
from brainlm.io.transcripts import Milliseconds, read_transcript

T = TypeVar("T")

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
) -> tuple[list[Run], dict[str, list[str]]]:
    """The runs that can be read, and the problems of the others by subject.

    Parameters
    ----------
    space : which of a BIDS derivative's output spaces to read.
    confound_strategy : which columns of a confounds table to use; see `read_confounds`.
    localiser : the map for rows that name none; ``{subject}`` in it stands for each subject.
    """
    reader = _Reader(confound_strategy)
    runs: list[Run] = []
    firsts: dict[str, Run] = {}
    for row in read_run_rows(data, subjects, space):
        if localiser and not row.localiser:
            row = replace(row, localiser=Path(str(localiser).replace("{subject}", row.subject)).expanduser())
        if run := reader.read(row):
            first = firsts.setdefault(run.subject, run)
            reader.attempt(row, require_same_geometry, run.space, run.source, first.space, first.source)
            runs.append(run)
    return runs, reader.problems


class _Reader:
    """Reads rows, each shared file once, and collects their problems by subject."""

    def __init__(self, confound_strategy: Strategy) -> None:
        self.confound_strategy = confound_strategy
        self.problems: dict[str, list[str]] = {}
        self.transcript = cache(read_transcript)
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
        repeat = None if row.repeat is None else int(row.repeat)
        recording = self.attempt(
            row, open_recording, row.bold, right=row.bold_right, key=row.key, repeat=repeat
        )
        clock = recording and self.attempt(row, self.clock, row, recording)
        duration = recording.n_volumes * clock["tr"] if recording and clock else None
        transcript = row.transcript and self.attempt(row, self.words, row, duration)
        if recording is None:
            return None
        n_volumes = recording.n_volumes
        confounds = row.confounds and self.attempt(
            row, read_confounds, row.confounds, n_volumes, self.confound_strategy
        )
        regressors = row.regressors and self.attempt(row, read_regressors, row.regressors, n_volumes)
        space = self.attempt(row, self.targets, row.mask, recording.space)
        localiser = row.localiser and space and self.attempt(row, self.localiser, row.localiser, space)
        if len(self.problems.get(row.subject, ())) > known or clock is None or space is None:
            return None
        confounds = confounds or Confounds()
        run = Run(
            row.run,
            partial(recording.load, space.indices),
            space,
            n_volumes,
            clock["tr"],
            clock["start"],
            transcript,
            row.subject,
            {None: None, "train": "train", "test": "test"}[row.split],
            confounds.values,
            confounds.censored,
            regressors or {},
            masked=row.mask is not None,
            source=str(row.bold),
            files=tuple(map(str, (*row.paths, *clock["sidecars"]))),
            notes=(*recording.notes, *clock["notes"], *confounds.notes),
            localiser=localiser,
        )
        self.attempt(row, timing.require_overlap, run)
        return run

    def clock(self, row: Row, recording: Recording) -> dict[str, Any]:
        files = bids.sidecars(row.bold)
        sidecar = bids.metadata(files)
        tr, notes = timing.repetition_time(row.tr, sidecar, recording.tr, row.bold)
        start = timing.first_time(row.start, row.stimulus_onset, sidecar, row.bold)
        return {"tr": tr, "start": start, "notes": notes, "sidecars": files}

    def words(self, row: Row, duration: float | None) -> Any:
        try:
            return self.transcript(row.transcript, section=row.section, words=row.words, text=row.text)
        except Milliseconds as error:
            if duration is None:
                raise
            raise InputError(f"{error} The run lasts {duration:g} s.") from error

    def targets(self, mask: Path | None, whole: BrainSpace) -> BrainSpace:
        """The space within the mask. Runs on one grid share its positions, which are large."""
        key = (mask, *_identity(whole))
        if key not in self.shared:
            self.shared[key] = whole.indices if mask is None else _inside(mask, whole)
        return replace(whole, indices=self.shared[key])

    def localiser(self, path: Path, space: BrainSpace) -> np.ndarray:
        key = (path, id(space.indices))
        if key not in self.shared:
            self.shared[key] = read_image(path).at(space).astype(np.float32)
        return self.shared[key]


def _identity(space: BrainSpace) -> tuple:
    return (
        space.kind,
        space.shape,
        None if space.affine is None else space.affine.tobytes(),
        str(space.geometry),
    )


def _inside(path: Path, whole: BrainSpace) -> np.ndarray:
    mask = read_mask(path)
    inside = np.flatnonzero(mask.at(whole) > 0)
    if not len(inside) or mask.share_covered(len(inside), (mask.values > 0).sum(), whole) < LEAST_MASK_INSIDE:
        raise InputError(
            f"{path} hardly overlaps the BOLD ({describe(whole)}). Give a mask in the same space as the BOLD."
        )
    return inside
