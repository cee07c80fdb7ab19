"""Tables with a row per volume: nuisance regressors, and the user's own predictors."""

import re
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from brainlm.data.errors import InputError
from brainlm.io.cells import name_key
from brainlm.io.tables import numbers, read_numeric_table

Strategy = Literal["auto", "simple", "scrubbing", "compcor", "motion", "all", "none"]

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
# These two match a `name_key`, and so the camel case of fMRIPrep's first versions too.
_DUMMY = "nonsteadystate"
_OF_FMRIPREP = re.compile(r"[at]compcor\d+|framewisedisplacement|(std)?dvars|globalsignal")
_SCRUBBED_BY = {"framewise_displacement", "std_dvars"}
# fMRIPrep writes hundreds of columns to choose from; a table of the user's own has been chosen already.
_FMRIPREP = {*MOTION, "trans_x_derivative1_power2", "csf", "white_matter", "global_signal"}


class Confounds(NamedTuple):
    """The fields of a `Run` that a table of confounds gives, with `values` for its `confounds`."""

    values: np.ndarray | None
    censored: tuple[int, ...]
    n_cosines: int
    notes: tuple[str, ...]


def read_confounds(path: Path, n_volumes: int, strategy: Strategy = "auto") -> Confounds:
    """The columns that `strategy` chooses. ``auto`` is ``simple`` for fMRIPrep's files, else ``all``.

    Volumes flagged as non-steady-state are left out under every strategy.
    """
    table = _per_volume(path, n_volumes)
    flags = [name for name in table if name_key(name).startswith(_DUMMY)]
    censored = (_numbers(table, flags) > 0).any(axis=1).to_numpy().copy()
    notes = ["Volumes flagged as non-steady-state were left out."] if censored.any() else []
    # The table's columns by the names that fMRIPrep would give them.
    columns = {re.sub(r"[\s.-]+", "_", name.lower()): name for name in table}
    if strategy == "auto":
        strategy = "simple" if set(columns) >= _FMRIPREP else "all"
        if strategy == "all" and any(_OF_FMRIPREP.fullmatch(name_key(name)) for name in table):
            notes.append(
                "A table of confounds has only some of fMRIPrep's columns (it lacks "
                f"{', '.join(sorted(_FMRIPREP - set(columns)))}), so all that it has were regressed out, and "
                "not those of the strategy 'simple'. Choose otherwise with --confound-strategy."
            )
    if strategy == "all":
        names = [name for name in table if name not in flags]
    elif strategy == "none":
        names = []
    else:
        names, kept = _through_nilearn(table, columns, path, strategy)
        notes.append(f"Confounds were chosen by the strategy {strategy!r}.")
        if kept is not None and (scrubbed := ~np.isin(np.arange(n_volumes), kept) & ~censored).any():
            notes.append(f"{path.name}: {scrubbed.sum()} of {n_volumes} volumes were left out for motion.")
            censored |= scrubbed
    table = _numbers(table, names)
    # Derivatives have no first value.
    table.iloc[:1] = table.iloc[:2].bfill().iloc[:1]
    _refuse_missing(table[~censored], path, np.flatnonzero(~censored))
    values = np.nan_to_num(table.to_numpy(dtype=float)) if table.shape[1] else None
    if n_cosines := sum(bool(re.fullmatch(r"cosine\d+", name_key(name))) for name in table):
        notes.append("The confounds hold cosines, which remove slow drift even with a lower --high-pass.")
    return Confounds(values, tuple(np.flatnonzero(censored).tolist()), n_cosines, tuple(notes))


def read_regressors(path: Path, n_volumes: int) -> dict[str, np.ndarray]:
    """(n_volumes,) values by column name."""
    cells = _per_volume(path, n_volumes)
    table = _numbers(cells, list(cells))
    _refuse_missing(table, path, np.arange(n_volumes))
    return {name: table[name].to_numpy() for name in table}


def _per_volume(path: Path, n_volumes: int) -> pd.DataFrame:
    table, _ = read_numeric_table(path)
    if len(table) != n_volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its run has {n_volumes} volumes. Give one row per volume; "
            "if volumes were cut from the BOLD, cut the same rows."
        )
    return table


def _numbers(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    values = np.array([numbers(table, name) for name in names]).reshape(len(names), len(table))
    return pd.DataFrame(values.T, table.index, names)


def _refuse_missing(table: pd.DataFrame, path: Path, volumes: np.ndarray) -> None:
    missing = np.argwhere(table.isna().to_numpy())
    if len(missing):
        row, column = missing[0]
        raise InputError(
            f"{path}, row {volumes[row] + 1} (line {table.index[row]}), column {table.columns[column]!r}: "
            "the value is missing. Fill it in, or remove the column."
        )


def _through_nilearn(
    table: pd.DataFrame, columns: dict[str, str], path: Path, strategy: str
) -> tuple[list[str], np.ndarray | None]:
    """The chosen columns, and the volumes to keep if some are not."""
    from nilearn.interfaces.fmriprep import load_confounds, load_confounds_strategy

    # It chooses columns by name. Only scrubbing depends on values.
    outline = pd.DataFrame(0, range(len(table) if strategy == "scrubbing" else 2), list(columns))
    if strategy == "scrubbing":
        outline = outline.assign(**{key: numbers(table, columns[key]) for key in _SCRUBBED_BY & set(columns)})
    # nilearn finds confounds only by an image's name, whereas a runs table may pair any two files.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        stem = f"{folder}/sub-1_task-a_desc-"
        outline.to_csv(f"{stem}confounds_timeseries.tsv", sep="\t", index=False, na_rep="n/a")
        if path.with_suffix(".json").exists():
            shutil.copy(path.with_suffix(".json"), f"{stem}confounds_timeseries.json")
        elif strategy == "compcor":
            raise InputError(f"{path.with_suffix('.json')} is missing, and the strategy 'compcor' needs it.")
        image = f"{stem}preproc_bold.nii.gz"
        try:
            if strategy == "motion":
                chosen, kept = load_confounds(image, ["motion"], motion="basic", demean=False)
            else:
                chosen, kept = load_confounds_strategy(image, strategy, demean=False)
        except (ValueError, KeyError) as error:
            raise InputError(
                f"{path} does not suit the confound strategy {strategy!r}: "
                f"{' '.join(str(error).split())[:300]} Choose another with --confound-strategy."
            ) from error
    return [columns[name] for name in chosen], kept if strategy == "scrubbing" else None
