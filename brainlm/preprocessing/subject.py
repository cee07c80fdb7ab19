"""From one person's runs on disk to cleaned runs over one set of targets. Each run is loaded once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from brainlm.data.errors import InputError
from brainlm.data.progress import Progress, silent
from brainlm.data.run import CleanRun, Exclusion, Matrix, Run, Subject
from brainlm.data.space import BrainSpace, Regions
from brainlm.io.atlases import Atlas
from brainlm.io.geometry import require_same_geometry, whole_space
from brainlm.io.recordings import Loader
from brainlm.io.scratch import scratch_matrix
from brainlm.io.timing import require_overlap
from brainlm.preprocessing.cleaning import clean, kept_volumes, nuisance_basis
from brainlm.preprocessing.masking import brain_voxels
from brainlm.preprocessing.regions import label_targets, most_responsive, occupied
from brainlm.preprocessing.settings import PreprocessingSettings
from brainlm.preprocessing.trials import TrialModel

# Targets cleaned at a time, so that they stay in the processor's cache.
BATCH = 1024

Notes = list[tuple[str, str]]
"""What was left out or changed, and why."""


class EmptySubject(InputError):
    """A subject has no target that varies in all runs."""


def prepare_subject(
    runs: Sequence[Run],
    settings: PreprocessingSettings | None = None,
    atlas: Atlas | None = None,
    *,
    space: BrainSpace | None = None,
    progress: Progress = silent,
) -> Subject:
    """Masks and cleans one subject's runs, without the targets that are constant or missing in any.

    With `space`, that of a fitted model, the targets are exactly those; an unusable one holds zeros.
    """
    settings = settings or PreprocessingSettings()
    name = _one_subject(runs)
    for run in runs:
        require_overlap(run)
    scans, models = runs, [TrialModel.of(run, settings) if run.events else None for run in runs]
    runs = [model.run if model else run for model, run in zip(models, scans, strict=True)]
    bases = [nuisance_basis(run, settings) for run in runs]
    notes = _notes_of_files(runs, bases)
    averaged = settings.region_means and (atlas is not None or runs[0].space.names is None)
    fitted = None if averaged else space
    targets = _shared_targets(runs, fitted, notes)
    if atlas is not None:
        label_targets(targets, atlas)  # An atlas of another geometry is refused before the slow work.

    cleaned, deviations = [], []
    for number in progress(range(len(runs)), f"Cleaning {name}"):
        run = runs[number]
        raw, columns = _load(scans[number], _columns(run, targets))
        if number == 0 and fitted is None and targets.kind == "volume" and not any(r.masked for r in runs):
            brain = _brain(raw, columns, run, targets, notes)
            targets, columns = replace(targets, indices=targets.indices[brain]), columns[brain]
        if model := models[number]:
            raw, columns = model.estimate(raw, columns), np.arange(len(columns))
        bold, spread = _clean_run(raw, columns, bases[number], len(runs))
        del raw
        cleaned.append(CleanRun(run, kept_volumes(run), bold, bases[number]))
        deviations.append(spread)
    usable = _usable(np.array(deviations), runs, targets, notes, fitted is not None)

    names, labels, atlas_notes = label_targets(targets, atlas)
    notes += [("atlas", note) for note in atlas_notes]
    if fitted is None:
        labels[~usable] = -1
    labels = _localised(labels, runs, targets, settings.top_fraction, notes)
    regions, missing = occupied(names, labels)
    notes += [(f"region {region}", "It has no usable target.") for region in missing]
    if not regions.names:
        raise EmptySubject(
            f"Subject {name} has no usable target in any region. Check the atlas and the mask."
        )

    if averaged:
        subject = _region_means(name, cleaned, deviations, targets, regions, space)
    elif fitted is not None or usable.all():
        subject = Subject(name, tuple(cleaned), targets, regions)
    else:
        for number, done in enumerate(cleaned):
            cleaned[number] = replace(done, bold=_compacted(done.bold, usable, len(runs)))
        targets = replace(targets, indices=targets.indices[usable])
        subject = Subject(name, tuple(cleaned), targets, replace(regions, labels=regions.labels[usable]))
    return replace(subject, exclusions=tuple(Exclusion(name, *note) for note in dict.fromkeys(notes)))


def _one_subject(runs: Sequence[Run]) -> str:
    names = list(dict.fromkeys(run.subject for run in runs))
    if len(names) != 1:
        raise InputError(f"Expected the runs of one subject, but got those of {len(names)}: {names}.")
    if len({run.trials is None for run in runs}) > 1:
        raise InputError(f"Some runs of subject {names[0]} have trials and some do not. Give one design.")
    return names[0]


def _notes_of_files(runs: Sequence[Run], bases: list[np.ndarray]) -> Notes:
    notes = [("recordings", note) for run in runs for note in run.notes]
    notes += [("transcripts", note) for run in runs if run.transcript for note in run.transcript.notes]
    for run, (n_kept, n_nuisance) in zip(runs, map(np.shape, bases), strict=True):
        if n_nuisance > n_kept / 2:
            notes.append(
                (f"run {run.name}", f"{n_nuisance} nuisance regressors were fitted to only {n_kept} volumes.")
            )
    return notes


def _positions(run: Run, space: BrainSpace) -> np.ndarray:
    """(run's n_targets,) where its targets lie in `space`, whose named columns may be in another order."""
    if space.names is None or run.space.names is None or space.names == run.space.names:
        return run.space.indices
    position = {name: number for number, name in enumerate(space.names)}
    return np.array([position[name] for name in run.space.target_names])


def _columns(run: Run, targets: BrainSpace) -> np.ndarray:
    """(n_targets,) the column of the run's BOLD that holds each target."""
    column = np.full(np.prod(targets.shape), -1)
    column[_positions(run, targets)] = np.arange(run.space.n_targets)
    return column[targets.indices]


def _shared_targets(runs: Sequence[Run], fitted: BrainSpace | None, notes: Notes) -> BrainSpace:
    """The targets inside every run's mask."""
    reference, source = (runs[0].space, runs[0].source) if fitted is None else (fitted, "the fitted model")
    for run in runs:
        require_same_geometry(run.space, run.source, reference, source)
    inside = [_columns(run, reference) >= 0 for run in runs]
    shared = reduce(np.logical_and, inside)
    if fitted is not None and not shared.all():
        raise InputError(
            f"Subject {runs[0].subject}: {np.count_nonzero(~shared)} of the fitted model's {len(shared)} "
            "targets lie outside the runs' masks. Use the mask that the model was fitted with, or none."
        )
    if not shared.any():
        raise EmptySubject(f"The masks of subject {runs[0].subject} have no target in common. Check them.")
    masks = [run.space.indices for run in runs if run.masked]
    if fitted is None and masks and (lost := len(reduce(np.union1d, masks)) - np.count_nonzero(shared)):
        notes.append((_count(lost, reference), "They lie outside the mask of some runs."))
    return replace(reference, indices=reference.indices[shared])


def _load(run: Run, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """BOLD of the kept volumes, and where `columns` lie in it. A file is read only there."""
    if isinstance(run.load, Loader):
        raw, columns = run.load(columns), np.arange(len(columns))
    else:
        raw = run.load()
    kept = kept_volumes(run)
    return raw[kept[0] :] if len(kept) == run.n_volumes - kept[0] else raw[kept], columns


def _brain(raw: np.ndarray, columns: np.ndarray, run: Run, targets: BrainSpace, notes: Notes) -> np.ndarray:
    """(n_targets,) whether each is more than background."""
    brain = brain_voxels(raw if len(columns) == raw.shape[1] else raw[:, columns], targets)
    if not brain.any():
        raise EmptySubject(
            f"Subject {run.subject} has no signal: {run.source} is zero or missing everywhere."
        )
    if not brain.all():
        why = f"No mask was given, and in run {run.name} they are zero, missing (NaN) or as dark as air."
        notes.append((_count(np.count_nonzero(~brain), targets), why))
    return brain


def _batches(n_targets: int) -> list[slice]:
    return [slice(first, min(first + BATCH, n_targets)) for first in range(0, n_targets, BATCH)]


def _clean_run(
    raw: np.ndarray, columns: np.ndarray, basis: np.ndarray, n_runs: int
) -> tuple[Matrix, np.ndarray]:
    whole = np.array_equal(columns, np.arange(raw.shape[1]))
    bold, deviations = scratch_matrix(len(raw), len(columns), n_runs), np.empty(len(columns), np.float32)
    for batch in _batches(len(columns)):
        values = raw[:, batch] if whole else raw.take(columns[batch], axis=1)
        bold[:, batch], deviations[batch] = clean(values, basis)
    return bold, deviations


def _usable(
    deviations: np.ndarray, runs: Sequence[Run], targets: BrainSpace, notes: Notes, kept: bool
) -> np.ndarray:
    """(n_targets,) whether each is finite and varies in every run, from (n_runs, n_targets) deviations."""
    usable = np.asarray((deviations > 0).all(axis=0))
    if not usable.any():
        worst = runs[int(np.argmin((deviations > 0).sum(axis=1)))]
        raise EmptySubject(
            f"Subject {worst.subject} has no usable target: each is constant or has missing values, "
            f"as in {worst.source}. Check that file, or remove its row."
        )
    missing = np.isnan(deviations).any(axis=0)
    for faulty, cause in (
        (missing, "Missing values (NaN)"),
        (~usable & ~missing, "Constant, or nothing but nuisance,"),
    ):
        if faulty.any():
            where = [
                run.name for run, own in zip(runs, deviations, strict=True) if not (own[faulty] > 0).all()
            ]
            listed = ", ".join(where[:5]) + ", ..." * (len(where) > 5)
            outcome = "set to zero there" if kept else "left out of all runs"
            notes.append((_count(np.count_nonzero(faulty), targets), f"{cause} in run {listed}; {outcome}."))
    return usable


def _count(n_targets: int | np.integer, space: BrainSpace) -> str:
    one, many = space.nouns
    return f"{n_targets} {one if n_targets == 1 else many}"


def _localised(
    labels: np.ndarray, runs: Sequence[Run], targets: BrainSpace, fraction: float, notes: Notes
) -> np.ndarray:
    maps = [run.localiser[_columns(run, targets)] for run in runs if run.localiser is not None]
    if not maps:
        return labels
    if not all(np.array_equal(maps[0], other, equal_nan=True) for other in maps[1:]):
        raise InputError(f"Subject {runs[0].subject} has different localiser maps. Give one map per subject.")
    # Statistical maps are zero where nothing was estimated.
    narrowed = most_responsive(labels, np.where(maps[0] == 0, np.nan, maps[0]), fraction)
    if (narrowed < 0).all():
        raise InputError(
            f"The localiser map of subject {runs[0].subject} is empty in every region. Check its space."
        )
    notes.append(("regions", f"Each was narrowed to its top {100 * fraction:g}% by the localiser map."))
    return narrowed


def _compacted(bold: Matrix, usable: np.ndarray, n_runs: int) -> Matrix:
    columns = np.flatnonzero(usable)
    compact = scratch_matrix(bold.shape[0], len(columns), n_runs)
    for batch in _batches(len(columns)):
        own = columns[batch]
        compact[:, batch] = bold[:, own[0] : own[-1] + 1].take(own - own[0], axis=1)
    return compact


def _region_means(
    name: str,
    cleaned: list[CleanRun],
    deviations: list[np.ndarray],
    targets: BrainSpace,
    regions: Regions,
    fitted: BrainSpace | None,
) -> Subject:
    """Cleaning is linear, so unscaled clean voxels average to the clean mean of the raw ones."""
    space = whole_space("columns", (len(regions.names),), names=regions.names)
    if fitted is not None:
        require_same_geometry(space, f"The regions of subject {name}", fitted, "those of the fitted model")
        # Another atlas may number the same regions in another order.
        names = tuple(fitted.target_names)
        renumbered = np.array([*map(names.index, regions.names), -1])
        space, regions = replace(space, names=names), Regions(names, renumbered[regions.labels])
    runs = []
    for run, spread in zip(cleaned, deviations, strict=True):
        scale = np.nan_to_num(spread)
        means = sum(regions.mean(run.bold[:, batch] * scale[batch], batch) for batch in _batches(len(scale)))
        runs.append(replace(run, bold=clean(np.asarray(means), run.nuisance)[0]))
    inside = regions.labels >= 0
    parcels = (
        replace(targets, indices=targets.indices[inside]),
        replace(regions, labels=regions.labels[inside]),
    )
    return Subject(
        name, tuple(runs), space, Regions(regions.names, np.arange(space.n_targets)), parcels=parcels
    )
