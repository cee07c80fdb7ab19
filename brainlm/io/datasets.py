"""The runs table of a dataset folder: BIDS with derivatives, or the layout of LeBel et al. (2023)."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from brainlm.data.errors import InputError, unknown_choice
from brainlm.data.run import Exclusion
from brainlm.data.words import natural_order
from brainlm.io.aligners import WORD_NAMES
from brainlm.io.bids import Folders, entities, metadata
from brainlm.io.files import refuse, why_absent
from brainlm.io.geometry import hemisphere
from brainlm.io.recordings import count_repeats
from brainlm.io.tables import find_column, read_table
from brainlm.io.timing import lacks_start

DEFAULT_SPACES = ("MNI152NLin2009cAsym", "MNI152NLin6Asym")
# The authors' code samples features at 11 + 2i s of the audio for row i.
LEBEL_TR, LEBEL_START = 2.0, 11.0
REPEATS_KEY = "individual_repeats"

_BOLD_SUFFIXES = (".nii", ".nii.gz", ".func.gii")
_OF_THE_IMAGE = ("space", "cohort", "res", "den", "desc")
_ORDER = "subject run bold bold_right key repeat transcript tr start stimulus_onset split confounds mask"


OnAbsent = Callable[[Exclusion], None]
"""Is told of each subject who has runs in other spaces of a BIDS folder that the chosen one lacks."""


def warn_absent(absent: Exclusion) -> None:
    warnings.warn(absent.why, stacklevel=2)


def runs_table(
    folder: str | Path,
    space: str | None = None,
    subjects: Sequence[str] = (),
    on_absent: OnAbsent = warn_absent,
) -> pd.DataFrame:
    """One row per run, with absolute paths. `transcript` is empty where the folder does not say which it is.

    `space` chooses among a BIDS derivative's outputs, such as ``fsaverage5`` or ``MNI152NLin6Asym_res-2``.
    """
    folder = Path(folder).expanduser().absolute()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the top folder of a dataset.")
    rows = _lebel(folder, subjects) or _bids(folder, space, subjects, on_absent)
    table = pd.DataFrame([{key: _cell(value) for key, value in row.items()} for row in rows]).fillna("")
    table = table[[name for name in _ORDER.split() if name in table]]
    table.index += 2  # As the lines of the printed table.
    table.attrs["source"] = f"The runs table of {folder}"
    return table


def request_for_transcripts(table: pd.DataFrame, folder: str | Path) -> str | None:
    """What to ask of the user if some rows of a `runs_table` have no transcript."""
    lacking = table[table["transcript"] == ""]
    if lacking.empty:
        return None
    return (
        f"{folder} does not say which transcript belongs to {len(lacking)} of its {len(table)} runs, such as "
        f"{lacking['run'].iloc[0]}. Save the table with `brainlm runs {folder} -o runs.tsv`, fill in "
        "`transcript` and `stimulus_onset`, and give that table instead of the folder."
    )


def chosen_subjects(subjects: Sequence[str], known: Iterable[str]) -> set[str]:
    """Those of `known` that are asked for, with or without ``sub-``; by default all."""
    names, wanted = dict.fromkeys(known), set()
    for subject in [subjects] if isinstance(subjects, str) else subjects:
        spellings = [
            name for name in (subject, subject.removeprefix("sub-"), f"sub-{subject}") if name in names
        ]
        if not spellings:
            raise unknown_choice("subject", subject, names)
        wanted.add(spellings[0])
    return wanted or set(names)


def _cell(value: Any) -> str:
    return "" if value is None else str(value)


def _visible(paths: Iterable[Path]) -> list[Path]:
    """Those that are not hidden, in natural order."""
    shown = (path for path in paths if not path.name.startswith("."))
    return sorted(shown, key=lambda path: natural_order(str(path)))


def _lebel(folder: Path, subjects: Sequence[str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for base in (folder / "derivative", folder / "derivatives", folder):
        files = _visible(base.glob("preprocessed_data/*/*.hf5"))
        wanted = chosen_subjects(subjects, (bold.parent.name for bold in files)) if files else ()
        for bold in (bold for bold in files if bold.parent.name in wanted):
            grid = base / "TextGrids" / f"{bold.stem}.TextGrid"
            row = {"subject": bold.parent.name, "run": bold.stem, "bold": bold, "key": "data"}
            row |= {"transcript": grid if grid.exists() or grid.is_symlink() else None}
            row |= {"tr": LEBEL_TR, "start": LEBEL_START}
            n_repeats = 0 if why_absent(bold) else count_repeats(bold, REPEATS_KEY)
            rows += [
                row | {"run": f"{bold.stem}_repeat-{n}", "key": REPEATS_KEY, "repeat": n, "split": "test"}
                for n in range(1, n_repeats + 1)
            ] or [row]
        if rows:
            break
    # The stories that were repeated are the authors' test set.
    tested = {row["subject"] for row in rows if "split" in row}
    return [{"split": "train" if row["subject"] in tested else None} | row for row in rows]


def _functional(root: Path) -> list[Path]:
    found = [*root.glob("sub-*/func/*_bold.*"), *root.glob("sub-*/ses-*/func/*_bold.*")]
    return _visible(path for path in found if path.name.endswith(_BOLD_SUFFIXES))


def _is_preprocessed(path: Path) -> bool:
    return bool({"desc", "space"} & set(entities(path))) and "echo" not in entities(path)


def _bids(
    folder: Path, space: str | None, subjects: Sequence[str], on_absent: OnAbsent
) -> list[dict[str, Any]]:
    roots = [folder, folder / "derivatives", *sorted(folder.glob("derivatives/*/"))]
    roots += sorted(folder.glob("derivatives/*/fmriprep/"))
    pipelines = {
        root: files for root in roots if (files := list(filter(_is_preprocessed, _functional(root))))
    }
    if not pipelines:
        cause = (
            "has only raw BOLD, which is not corrected for motion. Run fMRIPrep into its derivatives folder"
            if _functional(folder)
            else "is neither a BIDS dataset nor in the LeBel layout, and has no runs.tsv. Check the path"
        )
        raise InputError(f"{folder} {cause}, or list your preprocessed runs in a runs table.")
    chosen = [root for root in pipelines if root.name.lower().startswith("fmriprep")] or list(pipelines)
    if len(chosen) > 1:
        raise InputError(f"{folder} has several derivatives. Give one of: {', '.join(map(str, chosen))}.")
    root = chosen[0]
    raw = [parent.parent for parent in (root, *root.parents[:2]) if parent.name == "derivatives"]
    raw += [root / "sourcedata" / "raw", root / "sourcedata", root]
    space, files = _one_space(pipelines[root], space, root)
    owners = {path: _subject_and_run(path)[0] for path in pipelines[root]}
    wanted = chosen_subjects(subjects, owners.values())
    files = [path for path in files if owners[path] in wanted]
    absent = _absent(
        [path for path in owners if owners[path] in wanted], files, f"the space {space} of {root}"
    )
    if not files:
        refuse(each.why for each in absent)
    for each in absent:
        on_absent(each)
    rights = {hemisphere(path)[1] for path in files if entities(path).get("hemi") == "L"} & set(files)
    folders = Folders()
    return [_bids_row(path, rights, root, raw, folders) for path in files if path not in rights]


def _subject_and_run(path: Path) -> tuple[str, str]:
    named = entities(path)
    label = [f"{key}-{value}" for key, value in named.items() if key not in ("sub", "hemi", *_OF_THE_IMAGE)]
    return named.get("sub", ""), "_".join(label)


def _absent(files: list[Path], chosen: list[Path], where: str) -> list[Exclusion]:
    """The subjects and runs among `files` that have no file among `chosen`."""
    present = set(map(_subject_and_run, chosen))
    subjects, lacking = {subject for subject, _ in present}, dict[str, list[str]]()
    for subject, run in dict.fromkeys(map(_subject_and_run, files)):
        if (subject, run) not in present:
            lacking.setdefault(subject, []).append(run)
    found = []
    for subject, runs in lacking.items():
        what = f"run {', '.join(runs)}" if subject in subjects else "the whole subject"
        why = f"Subject {subject} lacks BOLD in {where}, so {what} was left out. --space chooses another."
        found.append(Exclusion(subject, what, why))
    return found


def _one_space(files: list[Path], space: str | None, root: Path) -> tuple[str, list[Path]]:
    """The name of the chosen space, and its files."""
    variants: dict[str, list[Path]] = {}
    for path in files:
        named = {"space": "native"} | entities(path)
        parts = [f"{key}-{named[key]}" for key in _OF_THE_IMAGE[1:] if named.get(key, "preproc") != "preproc"]
        variants.setdefault("_".join([named["space"], *parts]), []).append(path)
    if space is None and len(variants) == 1:
        return next(iter(variants.items()))
    for wanted in [space.removeprefix("space-").replace(":", "_")] if space else DEFAULT_SPACES:
        fitting = [name for name in variants if name.startswith(f"{wanted}_") and "_desc-" not in name]
        if wanted in variants or len(fitting) == 1:
            name = wanted if wanted in variants else fitting[0]
            return name, variants[name]
    if space:
        raise unknown_choice(f"space of {root}:", space, variants)
    raise InputError(f"{root} has BOLD in several spaces. Choose one with --space: {', '.join(variants)}.")


def _bids_row(bold: Path, rights: set[Path], root: Path, raw: list[Path], folders: Folders) -> dict[str, Any]:
    named, (subject, run) = entities(bold), _subject_and_run(bold)
    row: dict[str, Any] = {"subject": subject, "run": run, "bold": bold}
    if named.get("hemi") == "L" and hemisphere(bold)[1] in rights:
        row["bold_right"] = hemisphere(bold)[1]
    within = bold.parent.relative_to(root)
    levels = [*reversed(within.parents), within]
    found = (folders.applying(named, [base / level for level in levels], "events.tsv") for base in raw)
    # Inheritance holds within a dataset. Between the raw one and the derivative, the more specific file wins.
    events = sorted((own[-1] for own in found if own), key=lambda path: len(entities(path)))
    row["transcript"] = events[-1] if events and _has_words(events[-1]) else None
    timing = metadata([path for path in folders.sidecars(bold) if not why_absent(path)])
    row["tr"] = timing.get("RepetitionTime")
    if row["transcript"] and row["tr"] and not lacks_start(timing):
        row["start"] = timing.get("StartTime", 0.0)
    else:
        row["stimulus_onset"] = None
    confounds = folders.applying(named | {"desc": "confounds"}, [bold.parent], "desc-confounds_*.tsv")
    row["confounds"] = confounds[-1] if confounds else None
    masks = folders.applying(named | {"desc": "brain"}, [bold.parent], "desc-brain_mask.nii*")
    same_space = [path for path in masks if entities(path).get("space") == named.get("space")]
    row["mask"] = same_space[-1] if same_space and bold.name.endswith(("_bold.nii", "_bold.nii.gz")) else None
    return row


def _has_words(events: Path) -> bool:
    """A file that cannot be read counts, so that its fault is reported when the run is read."""
    try:
        return bool(
            find_column(read_table(events, WORD_NAMES), WORD_NAMES[0], WORD_NAMES[1:], required=False)
        )
    except InputError:
        return True
