"""BIDS names and sidecars."""

import re
from pathlib import Path
from typing import Any

from brainlm.io.files import read_json
from brainlm.io.recordings import sidecar_stem

# From a run's folder up to the dataset: func, ses-*, sub-*, the root.
_DEPTH = 4


def entities(path: Path) -> dict[str, str]:
    """The ``key-value`` parts of a file's name, in order."""
    return dict(re.findall(r"(?:^|_)([a-zA-Z]+)-([a-zA-Z0-9+]+)", path.name))


def applying(wanted: dict[str, str], folders: list[Path], pattern: str) -> list[Path]:
    """The files in `folders` whose entities are all among `wanted`, the one that BIDS prefers last.

    `folders` lead from a dataset's top down to the run. A lower file wins, and then a more specific one.
    """

    def same(key: str, value: str) -> bool:  # fMRIPrep may write run-1 for run-01.
        return value == wanted.get(key) or (
            key == "run" and value.lstrip("0") == wanted.get(key, "?").lstrip("0")
        )

    return [
        path
        for folder in folders
        for path in sorted(folder.glob(pattern), key=lambda path: (len(entities(path)), path))
        if not path.name.startswith(".") and all(same(*entity) for entity in entities(path).items())
    ]


def sidecars(bold: Path) -> list[Path]:
    """The JSON files that describe a BOLD file: those that it inherits, then its own."""
    own = bold.with_name(f"{sidecar_stem(bold)}.json")
    folders = list(bold.absolute().parents)[:_DEPTH]
    roots = [depth for depth, folder in enumerate(folders) if (folder / "dataset_description.json").exists()]
    inherited = []
    if roots and "sub" in entities(bold):
        inherited = applying(entities(bold), folders[roots[0] :: -1], "*_bold.json")
    return list(dict.fromkeys([*inherited, *([own.absolute()] if own.exists() or own.is_symlink() else [])]))


def metadata(files: list[Path]) -> dict[str, Any]:
    """The fields of sidecars; later files override earlier ones."""
    return {key: value for path in files for key, value in read_json(path).items()}
