"""The rows of a runs table, as values."""

import difflib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.io.cells import name_key
from brainlm.io.datasets import OnAbsent, chosen_subjects, request_for_transcripts, runs_table, warn_absent
from brainlm.io.files import refuse
from brainlm.io.recordings import sidecar_stem
from brainlm.io.tables import MISSING, find_column, numbers, read_table, source

ONLY_SUBJECT = "subject"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One field for each column that a runs table may have; its type says how the column is read."""

    subject: str = ONLY_SUBJECT
    run: str = ""
    bold: Path
    bold_right: Path | None = None
    key: str | None = None
    repeat: float | None = None
    transcript: Path | None = None
    trials: Path | None = None
    events: Path | None = None
    section: str | None = None
    words: str | None = None
    text: Path | None = None
    tr: float | None = None
    start: float | None = None
    stimulus_onset: float | None = None
    split: Literal["train", "test"] | None = None
    confounds: Path | None = None
    regressors: Path | None = None
    mask: Path | None = None
    localiser: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [value for value in vars(self).values() if isinstance(value, Path)]


_TYPES = {field.name: str(field.type) for field in fields(Row)}
_ALIASES = {
    "subject": ("sub", "subj", "subject id", "participant", "participant id"),
    "tr": ("repetition time",),
    "localiser": ("localizer",),
    "words": ("tier", "word column"),
}


def read_run_rows(
    data: str | Path | pd.DataFrame,
    subjects: Sequence[str] = (),
    space: str | None = None,
    on_absent: OnAbsent = warn_absent,
) -> list[Row]:
    """The rows of `subjects` (by default all) in a runs table or a dataset folder."""
    base, request = Path(), None
    if isinstance(data, pd.DataFrame):
        table = data.astype(str).fillna("")
    elif path := _own_table(data):
        if space:
            raise InputError(
                f"--space chooses among a BIDS folder's files, but {path} names its own. Leave it out."
            )
        table, base = read_table(path, list(_TYPES)), path.parent
    else:
        table, subjects = runs_table(data, space, subjects, on_absent), ()
        request = request_for_transcripts(table, data)
    columns = _columns(table)
    if table.empty:
        raise InputError(f"{source(table)} lists no runs. Add one row per run.")
    cells = {name: _values(table, column, name, base) for name, column in columns.items()}
    rows, problems = [], []
    for position, line in enumerate(table.index):
        given = {name: values[position] for name, values in cells.items() if values[position] is not None}
        place = f"{source(table)}, line {line}"
        if "split" in given:
            given["split"] = given["split"].lower()
        if given.get("split", "train") not in ("train", "test"):
            problems.append(
                f"{place}: `split` is {given['split']!r}. Write train or test, or leave it empty."
            )
        if given.get("repeat", 1) % 1:
            problems.append(f"{place}: `repeat` is {given['repeat']:g}. Write a whole number, from 1.")
        if "subject" not in given and any(cells.get("subject", ())):
            problems.append(f"{place}: `subject` is empty, though other rows have one. Fill it in.")
        if len(stimuli := [name for name in ("transcript", "trials", "events") if name in given]) > 1:
            problems.append(f"{place}: both `{stimuli[0]}` and `{stimuli[1]}` are given. Leave one empty.")
        if "bold" in given:
            rows.append(Row(**given))
        else:
            problems.append(f"{place}: `bold` is empty. Name the run's file, or remove the row.")
    refuse(problems)
    rows = _labelled(rows, source(table))
    wanted = chosen_subjects(subjects, (row.subject for row in rows))
    rows = [row for row in rows if row.subject in wanted]
    if any(row.transcript for row in rows) and any(row.trials or row.events for row in rows):
        raise InputError(
            f"{source(table)} has both transcripts and trials, which need different models. Give each design "
            "its own runs table."
        )
    if request and not any(row.transcript for row in rows):
        raise InputError(request)
    return rows


def folder_table(folder: Path, space: str | None, on_absent: OnAbsent) -> pd.DataFrame:
    """A folder's runs table, with absolute paths: its own ``runs.tsv``, or one worked out."""
    if space or not folder.is_dir() or not _own_table(folder):
        return runs_table(folder, space, on_absent=on_absent)
    table = pd.DataFrame(vars(row) for row in read_run_rows(folder.absolute()))
    unused = [name for name in table if name != "transcript" and table[name].isna().all()]
    return table.drop(columns=unused).astype(str).fillna("")


def _own_table(data: str | Path) -> Path | None:
    """The runs table that `data` is, or holds as ``runs.tsv``; None for a dataset folder without one."""
    path = Path(data).expanduser()
    if not path.is_dir():
        return path
    table = path / "runs.tsv"  # It is empty while `brainlm runs FOLDER > FOLDER/runs.tsv` is at work.
    return table if table.exists() and table.stat().st_size else None


def _columns(table: pd.DataFrame) -> dict[str, str]:
    """The table's name for each column that it has. Others are the user's own, or misspelt."""
    found = {
        name: find_column(table, name, _ALIASES.get(name, ()), required=name == "bold") for name in _TYPES
    }
    absent = {name_key(name): name for name, column in found.items() if not column}
    # These would leave a run at the wrong time, or uncleaned, without a sign.
    near = {"onset": "stimulusonset", "stimonset": "stimulusonset", "starttime": "start", "brainmask": "mask"}
    for column in table.columns.difference(list(filter(None, found.values()))):
        key = near.get(name_key(column), name_key(column))
        if meant := difflib.get_close_matches(key, absent, n=1, cutoff=0.88):
            raise InputError(
                f"{source(table)} has an unknown column {column!r}. Did you mean `{absent[meant[0]]}`?"
            )
    return {name: column for name, column in found.items() if column}


def _values(table: pd.DataFrame, column: str, name: str, base: Path) -> list[Any]:
    """A column's values, with None for an empty cell."""
    if "float" in _TYPES[name]:
        return [None if np.isnan(value) else value for value in numbers(table, column).tolist()]
    empty = ("", "n/a") if name in ("subject", "run", "section") else MISSING
    cells = [None if cell.casefold() in empty else cell for cell in table[column]]
    if "Path" in _TYPES[name]:
        return [cell and base / Path(cell.replace("\\", "/")).expanduser() for cell in cells]
    return cells


def _labelled(rows: list[Row], table: str) -> list[Row]:
    """Gives every run a label that no other run of its subject has."""
    taken = Counter((row.subject, row.run) for row in rows if row.run)
    refuse(
        f"{table}: subject {subject} has {count} runs called {run!r}. Give each its own `run`."
        for (subject, run), count in taken.items()
        if count > 1
    )
    labelled = []
    for row in rows:
        label = stem = row.run or sidecar_stem(row.bold)
        while not row.run and taken[row.subject, label]:
            taken[row.subject, stem] += 1
            label = f"{stem}-{taken[row.subject, stem]}"
        taken[row.subject, label] += 1
        labelled.append(replace(row, run=label))
    return labelled
