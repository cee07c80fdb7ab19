"""Tables with a row per sentence, picture or clip."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.data.run import Run
from brainlm.data.trials import Events, Trials
from brainlm.io.aligners import DURATION_NAMES, OFFSET_NAMES, ONSET_NAMES
from brainlm.io.tables import find_column, numbers, other_columns, read_table

_NAMES = {
    "texts": ("text", "sentence", "caption", "description"),
    "groups": ("group", "group id", "passage", "passage id"),
    "images": ("image", "picture", "clip", "video", "image id", "image file", "stim file"),
    "splits": ("split",),
}
_EXPECTED = [name for names in _NAMES.values() for name in names]
# The response to a trial must have time to rise before the scan ends.
RISE_SECONDS = 4.0


def read_trials(path: str | Path) -> Trials:
    """A table with the column `text`, and optionally `group`, `image` and `split`."""
    return _trials(read_table(path, _EXPECTED), Path(path))


def read_events(path: Path, run: Run) -> tuple[Trials, Events]:
    """A table of trials with `onset` and `duration`. Rows with neither text nor image are other events."""
    table = read_table(path, [*_EXPECTED, *ONSET_NAMES, *DURATION_NAMES])
    onsets = numbers(table, find_column(table, ONSET_NAMES[0], ONSET_NAMES[1:]))
    if offset := find_column(table, OFFSET_NAMES[0], OFFSET_NAMES[1:], required=False):
        durations = numbers(table, offset) - onsets
    else:
        durations = np.nan_to_num(numbers(table, find_column(table, DURATION_NAMES[0], DURATION_NAMES[1:])))
    trials = _trials(table, path)
    # Beside texts, a picture without one is a fixation cross or the like, unless it is marked for decoding.
    pictured = (np.array(trials.images) != "") & (
        (np.array(trials.splits) == "test") | (not any(trials.texts))
    )
    shown = (np.array(trials.texts) != "") | pictured
    first, last = run.times[0], run.times[-1]
    repeated = np.zeros(len(table), dtype=bool)
    repeated[shown] = pd.Series(onsets[shown]).duplicated()
    for faulty, cause in (
        (np.isnan(onsets) | ~(durations >= 0), "it has no onset, or no duration of 0 s or more. Fill it in."),
        (
            shown & ((onsets < first - RISE_SECONDS) | (onsets > last - RISE_SECONDS)),
            f"its response lies outside the run ({first:g} s to {last:g} s). Give onsets in seconds, check "
            "`tr` and `stimulus_onset`, or remove the row.",
        ),
        (
            # The model would take it for an impulse, and make up for that with a far larger estimate.
            shown & (durations == 0) & (durations[shown] > 0).any(),
            "its duration is 0 or missing, unlike other trials'. Give all trials a duration, or none.",
        ),
        (durations > last - first, "it lasts longer than the run. Give durations in seconds."),
        (repeated, "an earlier trial has the same onset, so their responses cannot be told apart. Keep one."),
    ):
        if faulty.any():
            raise InputError(f"{path}, line {table.index[np.argmax(faulty)]}: {cause}")
    kind = find_column(table, "trial_type", required=False)
    others = np.where(shown, "", "other " + (table[kind].to_numpy(dtype=object) if kind else ""))
    return trials.take(np.flatnonzero(shown)), Events(onsets, durations, others)


def require_one_per_row(trials: Trials, run: Run) -> None:
    """Refuses trials that are more or fewer than the run's responses."""
    if len(trials) == run.n_volumes:
        return
    remedy = (
        "Give one trial per row of `bold`. For a raw run, name a table with onsets under `events` instead."
    )
    if run.space.kind == "columns" and run.space.shape[0] == len(trials):
        remedy = "It seems to be transposed: save it as (n_trials, n_targets)."
    raise InputError(
        f"{trials.source} lists {len(trials)} trials, but {run.source} has {run.n_volumes} rows. {remedy}"
    )


def _trials(table: pd.DataFrame, path: Path) -> Trials:
    found = {field: find_column(table, names[0], names[1:], False) for field, names in _NAMES.items()}
    if not found["images"]:
        find_column(table, "text", _NAMES["texts"])
    texts, groups, images, splits = (
        [_label(cell) for cell in table[column]] if column else [""] * len(table) for column in found.values()
    )
    if not any(texts) and not any(images):
        raise InputError(f"{path} has no trials. Give one row per trial, with its sentence under `text`.")
    pictures = {label: _picture(label, path.parent) for label in set(images)}
    return Trials(
        texts,
        groups,
        [pictures[label] for label in images],
        [split.lower() for split in splits],
        other_columns(table, found.values()),
        str(path),
    )


def _label(cell: str) -> str:
    return "" if cell.casefold() in ("n/a", "#n/a") else " ".join(unicodedata.normalize("NFC", cell).split())


def _picture(label: str, folder: Path) -> str:
    """The file that a cell names, however it spells the path; or else the cell itself."""
    path = folder / label.replace("\\", "/")
    # Unlike Path.is_file, this has no error for a label too long to be a file's name.
    return str(path.resolve()) if os.path.isfile(path) else label  # noqa: PTH113
